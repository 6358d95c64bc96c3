"""`metadn export`."""

from argparse import Namespace

from metadn_plugin.commands.outputs import check_output
from metadn_plugin.errors import require


def run(arguments: Namespace) -> None:
    source, output = arguments.weights, arguments.output
    check_output(output, "-o", (".safetensors",), arguments.overwrite, [source])

    from metadn_plugin.archs.base import same_state
    from metadn_plugin.checkpoints import NOISE, RATES, START, TEACHER, choose_state, read_states, store_safetensors

    found = read_states(source)
    states = {START: choose_state(found, source)}
    if TEACHER in found and not same_state(found[TEACHER], states[START]):
        states[TEACHER] = found[TEACHER]
    if arguments.half:
        states = {
            key: {name: t.half() if t.is_floating_point() else t for name, t in state.items()}
            for key, state in states.items()
        }
        finite = all(tensor.isfinite().all() for state in states.values() for tensor in state.values())
        require(finite, f"{source}: has values that 16-bit floats cannot hold. Leave out --half.")
    store_safetensors(output, states | {key: found[key] for key in found.keys() & {RATES, NOISE}})
    print(f"{output}: {output.stat().st_size / 1e6:.1f} MB")
