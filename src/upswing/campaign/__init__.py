"""Experiments that are planned from a table of results, which is their only state."""

from upswing.campaign.campaign import Campaign

__all__ = ["Campaign"]
