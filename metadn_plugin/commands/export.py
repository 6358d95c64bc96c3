"""`metadn export`."""

from argparse import Namespace

from metadn_plugin.checkpoints import START, TEACHER, choose_state, read_states, store_safetensors
from metadn_plugin.errors import require


def run(arguments: Namespace) -> None:
    source, output = arguments.checkpoint, arguments.output
    require(output.suffix == ".safetensors", f"{output}: -o takes a name that ends in .safetensors.")
    require(not output.exists(), f"{output}: exists. Remove it, or choose another name.")
    found = read_states(source)
    states = {START: choose_state(found, source)} | {key: found[key] for key in found.keys() & {TEACHER}}
    if arguments.half:
        states = {
            key: {name: t.half() if t.is_floating_point() else t for name, t in state.items()}
            for key, state in states.items()
        }
        finite = all(tensor.isfinite().all() for state in states.values() for tensor in state.values())
        require(finite, f"{source}: has values that 16-bit floats cannot hold. Leave out --half.")
    store_safetensors(output, states)
    print(f"{output}: {output.stat().st_size / 1e6:.1f} MB")
