"""Withdrawal, erasure and consent."""
