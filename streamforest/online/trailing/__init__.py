"""Fields with `over`: what an entity's records add up to, over a span that ends at each of them."""
