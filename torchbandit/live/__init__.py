"""Live decisions inside an application."""

from torchbandit.live.agent import Agent
from torchbandit.live.decisions import Decision, Decisions
from torchbandit.live.log import read_decisions

__all__ = ["Agent", "Decision", "Decisions", "read_decisions"]
