"""Takes a set of packages to a current environment: install aside, check, carry pip installs, switch."""

import shutil
from dataclasses import replace
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.base.log import StepFailed
from pcdet_env.builder.builder import Builder
from pcdet_env.model.machine import Machine
from pcdet_env.model.package import LOCAL, Package
from pcdet_env.store.cache import Cache
from pcdet_env.workspace.carry import Carry
from pcdet_env.workspace.check import check
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.install import install, link_workspace
from pcdet_env.workspace.integrity import condition_of
from pcdet_env.workspace.pip_installs import pip_installs
from pcdet_env.workspace.record import Record, readable_record, same_contents, write_record
from pcdet_env.workspace.session import discard_unless_linked
from pcdet_env.workspace.switch import switch_to


class _ReplacedPinsFailed(Exception):
    """The check failed with pip's versions of some locked packages, and may pass without them."""


def with_cached_builds(record: Record, cache: Cache) -> Record:
    """A package that was built again has the same key and name, but another sha256."""

    def cached(package: Package) -> Package:
        if package.channel != LOCAL:
            return package
        if found := cache.built(record.keys[package.name]):
            return found
        name = record.spec.name
        raise UserError(
            f"The cache no longer holds {package.file}. Run `{COMMAND} build-all --reinstall {name}`."
        )

    return replace(record, packages=tuple(map(cached, record.packages)))


def _prepare(
    workspace: Workspace, builder: Builder, prefix: Path, record: Record, machine: Machine, replace_pins: bool
) -> tuple[str, list[str]]:
    """Returns what the check ran on, and what to say of the pip installs."""
    name, progress = record.spec.name, builder.progress
    shutil.copymode(prefix.parent, prefix)
    with progress.step(f"Installing {name}"):
        builder.supplies.verify(record.packages)
        install(workspace, builder.cache, prefix, record)
    outgoing = workspace.current(name)
    carry = None
    if outgoing and pip_installs(outgoing):
        carry = Carry(outgoing, readable_record(outgoing), prefix, record, replace_pins)
    has_replaced_pins = carry and carry.replace_pins()
    try:
        with progress.step(f"Checking {name}"):
            checked = check(workspace.root, prefix, record, machine, builder.log)
    except StepFailed:
        if has_replaced_pins:
            raise _ReplacedPinsFailed from None
        raise
    link_workspace(workspace, prefix)
    if carry:
        with progress.step(f"Carrying your pip installs into {name}"):
            carry.finish()
    write_record(prefix, record)
    return checked, list(carry.report()) if carry else []


def deploy(
    workspace: Workspace, builder: Builder, record: Record, machine: Machine, replace_pins: bool = True
) -> None:
    name, say = record.spec.name, builder.progress.say
    prefix = workspace.new_folder("builds", f"{name}-")
    try:
        checked, carried = _prepare(workspace, builder, prefix, record, machine, replace_pins)
        notes = switch_to(workspace, name, prefix)
    except _ReplacedPinsFailed:
        say("The check fails with pip's versions of locked packages. Trying again with the locked ones.")
        return deploy(workspace, builder, record, machine, replace_pins=False)
    finally:
        discard_unless_linked(workspace, prefix)
    for line in (*notes, *carried):
        say(line)
    say(f"{name} is ready, {checked}. Enter it with `pixi shell -e {name}`.")


def secure_a_way_back(workspace: Workspace, builder: Builder, new: Record, machine: Machine) -> None:
    """Repairs a changed current build, if an update would otherwise leave nothing to roll back to."""
    name = new.spec.name
    if workspace.previous(name) or not (current := workspace.current(name)):
        return
    condition = condition_of(current)
    if condition.is_whole or not condition.record or same_contents(condition.record, new):
        return
    builder.progress.say(f"Repairing {name} as it was built, so that you can roll back to it.")
    try:
        old = with_cached_builds(condition.record, builder.cache)
        builder.supplies.download([package for package in old.packages if package.channel != LOCAL])
        deploy(workspace, builder, old, machine)
    except UserError as error:
        builder.progress.say(f"That is not possible, so {name} will have no previous build: {error}")
