"""Cut a large one-to-one problem, along a plan between groups, into compact blocks that are solved side by side."""

import numpy as np
import scipy.sparse as sp

from dta._core.graph.halving import compact_blocks
from dta._core.graph.neighbors import nearest
from dta._core.threads import parallel_map
from dta._core.transport.cost import PointCost
from dta._core.transport.generation import LOOSE, coarse_plan, generate
from dta._core.transport.groups import Groups, by_place, share_out
from dta._core.transport.problem import Problem

#: The most pairs in a block.
MANY_CELLS = 60_000


def in_blocks(problem: Problem, cost: PointCost, rng: np.random.Generator) -> tuple[sp.coo_array, float, float]:
    """Match cells of unit mass; gives the plan, its mean cost and an estimate of its gap."""
    groups, coarse = coarse_plan(problem, cost, rng)
    pairs = share_out(coarse.flow, (groups[0].members, groups[1].members), rng).tocoo().coords
    labels = [own.members.tocsc().indices for own in groups]
    # Blocks are made of pairs, so each has cells enough on both sides for its share of the mass.
    middles = sum(own.centres[label[ends]] for own, label, ends in zip(groups, labels, pairs, strict=True))
    blocks = sorted(compact_blocks(np.asarray(middles), MANY_CELLS, rng), key=len, reverse=True)
    del middles
    sides = [_block_numbers(*side, blocks) for side in zip(groups, labels, pairs, strict=True)]

    def match(job: tuple[int, np.random.Generator]) -> tuple[np.ndarray, np.ndarray, float, float]:
        number, own_rng = job
        cells = [np.flatnonzero(side == number) for side in sides]
        # The nested solver wants the smaller side as its rows.
        step = 1 if len(cells[0]) <= len(cells[1]) else -1
        whole = cost if step == 1 else cost.transpose()
        rows, columns = by_place(whole, cells[::step][0], cells[::step][1], own_rng)
        own, ones = whole.subset(rows, columns), [np.ones(len(side), np.int64) for side in (rows, columns)]
        solution, gap = generate(Problem(own, ones[0], ones[1], len(blocks[number])), LOOSE, own_rng, nested=True)
        ends = (rows[solution.flow.row], columns[solution.flow.col])[::step]
        return ends[0], ends[1], solution.cost * len(ends[0]), gap

    rows, columns, costs, gaps = zip(*parallel_map(match, enumerate(rng.spawn(len(blocks))), "Transport"), strict=True)
    flow = sp.coo_array((np.ones(problem.amount), (np.concatenate(rows), np.concatenate(columns))), cost.shape)
    # A group that feeds several blocks deals its cells at random, so each block finds fewer to choose from.
    split = np.mean([_split_share(*side) for side in zip(labels, sides, strict=True)])
    gap = np.dot(costs, gaps) / sum(costs) + split / 2 if sum(costs) else 0
    return flow, sum(costs) / problem.amount, float(gap)


def _block_numbers(groups: Groups, labels: np.ndarray, paired: np.ndarray, blocks: list[np.ndarray]) -> np.ndarray:
    """Give each cell of one side its block. One that the coarse plan leaves out joins the nearest group in use."""
    order, of_groups = np.concatenate(blocks), np.full(len(groups.masses), -1)
    own = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
    of_groups[labels[paired[order]]] = own
    used = of_groups >= 0
    numbers = of_groups[used][nearest(groups.centres[used], 1, groups.centres).indices[:, 0]][labels]
    numbers[paired[order]] = own
    return numbers


def _split_share(labels: np.ndarray, numbers: np.ndarray) -> float:
    """Give the share of the cells that are not in their group's main block."""
    return float(1 - sp.csr_array((np.ones(len(labels)), (labels, numbers))).max(axis=1).sum() / len(labels))
