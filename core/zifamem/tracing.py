"""OpenTelemetry spans, for apps that use it. They carry timings and counts, and never ids or text."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def span(name: str) -> Iterator[dict[str, int]]:
    """Yields a dict for the counts. If the app hasn't imported OpenTelemetry, this does nothing."""
    counts: dict[str, int] = {}
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        yield counts
        return
    # An exception's message can quote user text, so only its type is recorded.
    with trace.get_tracer("zifamem").start_as_current_span(
        f"zifamem.{name}", record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield counts
        except Exception as error:
            current.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise
        current.set_attributes({f"zifamem.{key}": count for key, count in counts.items()})
