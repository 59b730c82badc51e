"""Poorer orbitals.

One snapshot of 14 nuclei at rs = 1.86 gets an `exchange` of 1.25 in place of 0.5. The correction
should undo the changes of F, in mHa/atom, and of P.
"""

import tfhydro
from checks import concise, less, table

CASES = {"10000 K": ("n14-rs1.86-T10000-learned", 192), "31250 K": ("n14-rs1.86-T31250-twist", 512)}
"""The model whose flow gives the snapshot, and the number of states."""


def snapshot(name: str) -> dict:
    """The options for fixed nuclei that this model's flow drew, with a lean backflow."""
    import tensorflow as tf

    source = tfhydro.load(name, flow_depth=0, wfn_depth=0)
    nuclei = source.flow.draw(source.flats()["flow"], tf.zeros([1], tf.int64)).positions[0].numpy()
    point = {"rs": source.config.rs, "T": source.config.T, "twist_shift": 0.25}
    return point | {"positions": nuclei.tolist(), "wfn_depth": 0}


def measure(case: str) -> dict:
    name, states = CASES[case]
    point = snapshot(name)
    low, high = (
        tfhydro.Model(tfhydro.Config(**point, exchange=exchange)).evaluate(
            1024, second_order=True, states=states
        )
        for exchange in (0.5, 1.25)
    )
    found = {name: less(getattr(high, name), getattr(low, name)) for name in "FP"}
    pairs = {
        name: (high.second_order.corrected[name], low.second_order.corrected[name]) for name in "FP"
    }
    return found | {f"corrected {name}": less(*pair) for name, pair in pairs.items()}


def section(results: dict) -> str:
    scales = {"F": 1e3, "corrected F": 1e3, "P": 1, "corrected P": 1}
    rows = [[case, *(concise(x[k], s) for k, s in scales.items())] for case, x in results.items()]
    return table(["T", "F", "corrected", "P", "corrected"], rows)
