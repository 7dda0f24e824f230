"""What `streamforest demo` shows."""

from rich.console import Console

from streamforest.cli.demo.desk import MemoryDesk
from streamforest.cli.demo.fleet import HOSTS, INJECTED, JOB, MINUTES, START, Injected, generate_fleet, host_name
from streamforest.job import Job
from streamforest.runtime.oncall.incidents import Stories, Story
from streamforest.runtime.phrases import phrase_incident, phrase_members


def show_demo(console_port: int | None) -> None:
    terminal = Console(highlight=False, soft_wrap=True)
    job = Job.from_dict(JOB)
    terminal.print(f"Generated data: {HOSTS} web servers of all sizes report each minute for {MINUTES // 1_440} days.")
    terminal.print(f"{len(INJECTED)} incidents are injected. The job names the fields, and sets no limit on any.\n")
    with terminal.status("Streaming (the first run also compiles the kernels)"):
        desk = MemoryDesk(job, generate_fleet())

    unexplained = desk.stories.list_leading()
    for each in INJECTED:
        story = _find_story(desk.stories, each)
        terminal.print(f"[bold]{each.story}", "[green]paged" if story else "[red]missed", sep=": ")
        if story:
            unexplained.remove(story)
            terminal.print(
                f"  {story.latest.started:%a %H:%M}  {phrase_incident(story.summarise(), job)}", markup=False
            )
            if story.members:
                terminal.print(f"             {phrase_members(story)}", markup=False)
    flagged = f"{desk.tally.anomalies:,} of {desk.tally.by_status['scored']:,}"
    terminal.print(f"\nFalse pages: {len(unexplained)}. Single records flagged: {flagged}.")
    if console_port is None:
        terminal.print("See their plots: streamforest demo --console")
        terminal.print("Then try your own records: streamforest init --help")
    else:
        from streamforest.cli.console.command import serve

        serve(desk, "127.0.0.1", console_port, token=None)


def _find_story(stories: Stories, injected: Injected) -> Story | None:
    """The first that opened during it, or that one's group."""
    start = START + 60 * injected.start
    for story in stories.find_overlapping(host_name(injected.hosts[0]), start, start + 60 * injected.minutes):
        if story.opened >= start:
            return stories.by_id[story.group or story.id]
    return None
