"""How a memory's text holds the user's words, and the earlier ones that they lean on."""

_GAP = " … "
_REPLY, _REPLY_END = '(In reply to "', '") '


def with_lead_in(words: str, lead_in: str, *, by_other: bool) -> str:
    """`by_other` says that the lead-in is the other speaker's, and so must not read as the user's own."""
    # What parts it from the words must not stand inside it too, or the two could not be told apart again.
    if not (lead_in := lead_in.rpartition(_REPLY_END if by_other else _GAP)[2].removeprefix(_REPLY)):
        return words
    return f"{_REPLY}{lead_in}{_REPLY_END}{words}" if by_other else f"{lead_in.rstrip('.')}{_GAP}{words}"


def split_lead_in(text: str) -> tuple[str, str]:
    """The lead-in, which is empty if there is none, and the rest."""
    if text.startswith(_REPLY) and _REPLY_END in text:
        lead_in, _, words = text.removeprefix(_REPLY).partition(_REPLY_END)
    else:
        lead_in, _, words = text.partition(_GAP)
    return (lead_in, words) if words else ("", text)


def is_reply(text: str) -> bool:
    return text.startswith(_REPLY)


def attributed(text: str, speaker: str) -> str:
    lead_in, words = split_lead_in(text)
    return (
        f'{speaker} said, in reply to "{lead_in}": "{words}"'
        if is_reply(text) and lead_in
        else f'{speaker} said: "{text}"'
    )
