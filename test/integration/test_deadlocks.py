"""A deadlock that no single server can see ends with 40P01 for one transaction."""

import time
from contextlib import ExitStack

import pytest
from bank import Bank, in_background

HERE = "UPDATE journal SET note = 'y'"


def circles(bank):
    """Each transaction takes its own lock, and then wants the next one's."""
    lock = "SELECT FROM accounts WHERE id = {} FOR UPDATE"
    insert = "INSERT INTO accounts VALUES ({}, 0)"
    bank.session.execute("INSERT INTO journal DEFAULT VALUES")
    bank.session.execute(f"DELETE FROM accounts WHERE id IN {tuple(bank.keys[1:])}")
    return {
        "inserts": [insert.format(key) for key in bank.keys[1:]],
        "three servers": [lock.format(bank.keys[0]), insert.format(bank.keys[1]), HERE],
        "coordinator": [bank.credit(0), HERE],
    }


@pytest.mark.parametrize("circle", ["inserts", "three servers", "coordinator"])
def test_one_transaction_gives_way(db, circle):
    locks = circles(Bank(db))[circle]
    with ExitStack() as stack:
        sessions = [stack.enter_context(db.connect()) for _ in locks]
        for session, lock in zip(sessions, locks):
            session.execute(f"SET statement_timeout = '60s'; BEGIN; {lock}")
        waits = [
            in_background(session, f"{lock}; ROLLBACK")
            for session, lock in zip(sessions, locks[1:] + locks[:1])
        ]
        errors = [each.exception() for each in waits]
    assert [error.pgcode for error in errors if error] == ["40P01"]


def test_a_long_wait_is_no_deadlock(db):
    bank = Bank(db)
    with db.connect() as other:
        bank.session.execute(f"BEGIN; {bank.credit(0, 1)}")
        waiting = in_background(other, bank.credit(2, 1))
        time.sleep(4)
        assert not waiting.done()
        bank.session.execute("ROLLBACK")
        waiting.result()
    assert bank.balances() == [0, 1, 1]
