"""The kinds of rule that a search on losses chooses among."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import constant, most_probable
from sparkcm.core.rules.kinds.loss_matrix import LossMatrix
from sparkcm.core.rules.mixture import Plan
from sparkcm.core.rules.plug_in import plug_in
from sparkcm.core.rules.pricing import Calibration, products
from sparkcm.core.scores.blocks import Block, confusions


@dataclass(frozen=True, eq=False)
class PlugIns:
    """Each row gets the class of least expected loss."""

    actions: Actions
    sizes: Floats  # the mean size of what each row of a loss matrix is multiplied by

    @property
    def baseline(self) -> Atom:
        return most_probable(self.actions.classes)

    def constant(self, action: int) -> Atom:
        return constant(action, self.actions.classes)

    def atom(self, loss: Floats) -> Atom:
        return plug_in(loss)

    def plan(self, losses: Floats) -> Plan:
        return tuple(map(self.atom, losses))

    def loss(self, atom: Atom) -> Floats:
        return self.comparable(atom.as_loss())

    def comparable(self, losses: Floats) -> Floats:
        """Return the same rules, scaled so that a typical row has as much at stake under each."""
        centred = losses - losses.mean(axis=-1, keepdims=True)
        return divide(centred, (np.abs(centred).mean(axis=-1) @ self.sizes)[..., None, None])

    def count(self, atoms: Sequence[Atom], block: Block) -> Floats:
        return confusions(atoms, block)


@dataclass(frozen=True, eq=False)
class PricedRules(PlugIns):
    """Each row gets the action of least expected loss, by its calibrated scores and its amounts."""

    calibration: Calibration | None

    @cached_property
    def baseline(self) -> Atom:
        actions = self.actions
        loss = np.full((actions.classes, actions.choices + 1), 2.0)
        loss[:, :-1] = 1 - np.eye(actions.choices)[actions.right_for(np.arange(actions.classes))]
        return self._of_classes(loss)

    def constant(self, action: int) -> Atom:
        return self._of_classes(np.arange(len(self.actions))[None] != action)

    def atom(self, loss: Floats) -> Atom:
        return LossMatrix.of(loss)

    def count(self, atoms: Sequence[Atom], block: Block) -> Floats:
        inputs = block.remembered(
            self.calibration, lambda: products(self.calibration, block.scores, block.amounts)
        )
        tally, rest = self.actions.tally, (block.weights, block.amounts)
        return np.concatenate([tally(block.labels, x.decide(inputs), *rest) for x in atoms])

    def _of_classes(self, loss: Floats) -> Atom:
        """Return a rule that looks at no amount."""
        terms = np.zeros(self.actions.money.shape)
        terms[0] = loss[:, : len(self.actions)]
        return self.atom(terms.reshape(-1, len(self.actions)))
