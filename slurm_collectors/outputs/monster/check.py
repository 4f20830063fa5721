"""The name under which `doctor` imports the sink."""

from . import Monster

CheckedMonster = Monster
