import numpy as np

from streamforest.online.entities.names import NO_SLOT, Names


def test_it_agrees_with_a_dict_through_growth_and_forgetting():
    random, names, slots = np.random.default_rng(0), Names(), {}
    # Small integers are their own hashes, so these multiples collide in the table.
    everyone = [f"card {number}" for number in range(600)] + list(range(0, 64 * 300, 64))
    for _ in range(300):
        asked = [everyone[place] for place in random.integers(len(everyone), size=random.integers(60))]
        found, new = names.admit(asked)
        assert set(names.read(new)) == set(asked) - slots.keys()
        assert [slots.setdefault(name, slot) for name, slot in zip(asked, found, strict=True)] == found.tolist()
        gone = [name for name in slots if random.random() < 0.05]
        names.forget(np.array([slots.pop(name) for name in gone], np.intp))
        assert names.look_up(everyone).tolist() == [slots.get(name, NO_SLOT) for name in everyone]
        assert len(names) == len(set(slots.values())) == len(slots)
    assert len(names.by_slot) < len(everyone)
