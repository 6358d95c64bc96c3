import csv
import http.client
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from PIL import Image
from support import (
    BIN,
    ROOT,
    assert_same,
    command,
    events,
    files_in,
    load_networks,
    option_file,
    options,
    saved,
    tiny_network,
    train,
)

STAGES = ["noisy", "frozen", "start", "adapted"]


def test_the_shipped_example_from_another_folder():
    quick = ["train:total_iter=2", "val:val_freq=2", "adapt:steps=2", "train:inner:steps=2", "datasets:val:gt_size=48"]
    command("basicsr", "train", "-opt", ROOT / "options/meta_rdn.yml", "--force_yml", *quick)
    checkpoint, log = saved("meta_rdn"), events("meta_rdn")
    assert_same(checkpoint["params_teacher"], load_networks("builtin:rdn")[0].state_dict())
    assert not torch.equal(checkpoint["params"]["head.weight"], checkpoint["params_teacher"]["head.weight"])
    scalars = {"losses/l_inner", "learning_rate/group_0", *(f"metrics/samples/psnr_{stage}" for stage in STAGES)}
    assert scalars <= set(log.Tags()["scalars"])
    assert set(log.Tags()["images"]) == {f"samples/astronaut.png/{stage}" for stage in STAGES}
    assert [event.step for event in log.Scalars("metrics/samples/psnr_adapted")] == [2]

    quick = ["datasets:test:gt_size=48", "adapt:steps=2"]
    printed = command("basicsr", "test", "-opt", ROOT / "options/test_meta_rdn.yml", "--force_yml", *quick)
    assert re.search(r"astronaut.png: PSNR noisy .*, frozen .*, start .*, adapted .*; SSIM noisy", printed)
    pictures = Path("results/test_meta_rdn/visualization/samples")
    assert files_in(pictures) == sorted(f"astronaut_{stage}.png" for stage in STAGES)
    assert Image.open(pictures / "astronaut_adapted.png").size == (48, 48)


@pytest.mark.parametrize("blind", [True, False])
def test_the_papers_recipe_scores_as_basicsr_does(blind):
    changes = [
        "datasets:test:gt_size=48",
        "val:metrics={p: {type: calculate_psnr, crop_border: 0}, s: {type: calculate_ssim, crop_border: 0}}",
    ]
    changes += [] if blind else ["val:blind=false", "adapt:objective:sigma_range=~"]
    command("basicsr", "test", "-opt", ROOT / "options/test_paper_recipe.yml", "--force_yml", *changes)
    row = next(csv.DictReader(Path("results/test_paper_recipe/samples.csv").read_text().splitlines()))
    assert row["psnr_adapted"] != row["psnr_frozen"]
    assert float(row["psnr_adapted"]) == pytest.approx(float(row["p"]), abs=1e-3)
    assert float(row["ssim_adapted"]) == pytest.approx(float(row["s"]), abs=1e-3)


def test_tensorboard_serves_a_run():
    train(options())
    arguments = [BIN / "tensorboard", "--logdir", "tb_logger", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen([*arguments, "--load_fast", "false"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(found[1] for line in server.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)/", line)))
            tags = b""
            for _ in range(100):
                connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=30)
                connection.request("GET", "/data/plugin/scalars/tags")
                if b"l_pix" in (tags := connection.getresponse().read()):
                    break
                time.sleep(0.2)
        finally:
            server.kill()
    assert b"losses/l_pix" in tags


def test_pre_training_learns_and_makes_the_same_noise_on_the_device():
    for place in ("loader", "device"):
        train(
            options(
                name=place, train={"total_iter": 300}, datasets={"train": {"synthesise_on": place, "grey_share": 0.5}}
            )
        )
    assert_same(saved("loader"), saved("device"))
    log = events("device")
    noisy, frozen = (log.Scalars(f"metrics/samples/psnr_{stage}")[-1].value for stage in STAGES[:2])
    assert frozen > noisy + 1.5
    best = max(log.Scalars("metrics/samples/psnr_frozen"), key=lambda event: event.value)
    assert_same(saved("device", "best"), saved("device", best.step))


def test_any_registered_network_works_from_yaml():
    swin = {
        "type": "SwinIR",
        "upscale": 1,
        "img_size": 24,
        "window_size": 8,
        "depths": [2],
        "embed_dim": 12,
        "num_heads": [2],
    }
    train(options("SRModel", name="swin", val=None) | {"network_g": swin})
    opt = options("MetaReptileModel", "experiments/swin/models/net_g_latest.pth", datasets={"val": {"gt_size": 27}})
    train(opt | {"network_g": swin})
    assert not torch.equal(*(state["conv_last.weight"] for state in saved("run").values()))
    opt = options(
        "TTAModel", "experiments/run/models/net_g_latest.pth", datasets={"train": None, "val": {"gt_size": 27}}
    )
    assert "adapted" in command("basicsr", "test", "-opt", option_file(opt | {"network_g": swin}))


def test_a_misspelt_option_stops_before_any_work():
    printed = train(options(train={"warmup_itr": 2}), succeeds=False)
    assert printed == "basicsr: error: run.yml: train.warmup_itr: unknown key. Did you mean 'warmup_iter'?\n"
    assert files_in(".") == ["run.yml"]


def test_a_bad_image_in_a_worker_is_one_message():
    Path("images").mkdir()
    Path("images/bad.png").write_text("broken")
    printed = train(options(datasets={"train": {"dataroot_gt": "images", "num_worker_per_gpu": 1}}), succeeds=False)
    assert "bad.png: is not a PNG" in printed


PROJECT = """
import sys, torch, metadn_plugin
from metadn_plugin.workarounds import import_basicsr

registry = import_basicsr("utils.registry").ARCH_REGISTRY
registry.register(RDN := type("RDN", (), {}))
metadn_plugin.register()
registry.register(MetaUNet := type("MetaUNet", (), {}))
metadn_plugin.register()
assert registry.get("RDN") is RDN and registry.get("MetaUNet") is MetaUNet
assert registry.get("RIDNet").__module__.startswith("basicsr")

from basicsr.train import train_pipeline
from basicsr.models import build_model

train_pipeline(".")
model = build_model({
    "model_type": "SRModel", "num_gpu": 0, "dist": False, "is_train": False,
    "network_g": {"type": "DnCNN", "num_feat": 8, "num_conv": 3},
    "path": {"pretrain_network_g": "experiments/run/models/net_g_latest.pth", "strict_load_g": True},
})
torch.save(model.net_g.state_dict(), "loaded.pth")
"""


def test_register_in_a_project_on_stock_basicsr(tiny_weights):
    Path("project.py").write_text(PROJECT)
    opt = options("MetaReptileModel", tiny_weights, datasets={"train": {"num_worker_per_gpu": 0}})
    opt["logger"]["use_tb_logger"], opt["val"]["save_img"] = True, False
    command(sys.executable, "project.py", "-opt", option_file(opt))
    assert_same(dict(torch.load("loaded.pth")), saved("run")["params"])
    assert_same(saved("run")["params_teacher"], dict(tiny_network().state_dict()))
