"""What each user allows: whether memory is paused, and which categories it may hold."""

from collections.abc import Collection
from itertools import product

from zifamem.embedding.encoder import Encoder
from zifamem.privacy.withdrawal import restore_withdrawn, withdraw
from zifamem.records.inputs import check_categories
from zifamem.records.kinds import MemoryCategory
from zifamem.records.withdrawals import Consent
from zifamem.storage.database import Database
from zifamem.storage.ledger import read_user
from zifamem.storage.ledgers import Ledgers


def read_consent(database: Database, user_id: str) -> Consent:
    with database.transaction() as connection:
        user = read_user(connection, user_id)
    return Consent(user["paused"], check_categories(user["blocked"]))


def set_paused(ledgers: Ledgers, user_id: str, *, paused: bool) -> None:
    ledgers.change_user(user_id, paused=paused)


def block_categories(ledgers: Ledgers, user_id: str, blocked: Collection[MemoryCategory], encoder: Encoder) -> None:
    """What is already in a blocked category is withdrawn, and comes back once that is allowed again."""
    with ledgers.write_many(ledgers.change_user(user_id, blocked=sorted(blocked)), create=False) as opened:
        for ledger, category in product(opened.values(), MemoryCategory):
            if category not in blocked:
                restore_withdrawn(ledger, f"blocked:{category}", encoder)
            elif memories := ledger.memories.find(category=category, withdrawal_id=None):
                withdraw(ledger, memories, encoder=encoder, withdrawal_id=f"blocked:{category}")
