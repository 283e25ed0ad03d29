"""The app: a local web server on a folder of campaigns, with its page and its JSON API."""

from upswing.app.server import App

__all__ = ["App"]
