"""torch 2's launcher passes `--local-rank`, torchrun only sets LOCAL_RANK; scripts know `--local_rank`."""

import os
import sys
from typing import Any

from .scope import Scope


def accept(scope: Scope) -> None:
    def extend(argparse: Any) -> None:
        usual = argparse._ActionsContainer.add_argument  # the base of parsers and of their groups

        def add_argument(self: Any, *names: str, **options: object) -> object:
            if "--local_rank" not in names or not scope.owns(sys._getframe(1)):
                return usual(self, *names, **options)
            # With the old default of 0, every rank under torchrun would take the first GPU.
            if os.environ.get("LOCAL_RANK", "").isdecimal():
                options["default"] = int(os.environ["LOCAL_RANK"])
            action = usual(self, *names, **options)
            if "--local-rank" not in names:
                self._respelled = action
            return action

        parse = argparse.ArgumentParser.parse_known_args

        def parse_known_args(self: Any, args: Any = None, namespace: object = None) -> object:
            args = list(sys.argv[1:] if args is None else args)
            # Only now is it certain that the script does not declare the new spelling itself. Added
            # without need, it would make the abbreviation `--local` ambiguous.
            if any(str(argument).partition("=")[0] == "--local-rank" for argument in args):
                for container in (self, *self._action_groups):
                    if action := vars(container).get("_respelled"):
                        self._option_string_actions.setdefault("--local-rank", action)
            return parse(self, args, namespace)

        argparse._ActionsContainer.add_argument = add_argument
        argparse.ArgumentParser.parse_known_args = parse_known_args

    scope.after_import("argparse", extend)
