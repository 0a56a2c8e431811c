"""The review page, where people see and control what is remembered about them."""

from zifamem.records.errors import needs_extra

with needs_extra("ui"):
    from zifamem.apps.ui.app import review_app, serve

__all__ = ["review_app", "serve"]
