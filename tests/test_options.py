from pathlib import Path

import pytest
import torch
import yaml
from PIL import Image
from support import ROOT, option_file, options, photo, with_noise

import metadn_plugin
from metadn_plugin import MetadnError
from metadn_plugin.options.loading import read_options
from metadn_plugin.options.preflight import check_options
from metadn_plugin.workarounds import import_basicsr

metadn_plugin.register()


def checked(path, *overrides, training=True):
    opt, anchors = read_options(Path(path), overrides)
    check_options(opt, anchors, training)
    return opt


@pytest.mark.parametrize("path", sorted((ROOT / "options").rglob("*.yml")), ids=lambda path: path.stem)
def test_shipped_option_files_are_valid(path):
    opt = read_options(path)[0]
    Path("stand_in").mkdir()
    Image.fromarray(with_noise(photo(128))).save("stand_in/a.png")
    roots = [f"{name}:{key}" for name, keys in opt["datasets"].items() for key in keys if key.startswith("dataroot")]
    stand_ins = [f"datasets:{root}=stand_in" for root in roots]
    if opt.get("path"):
        torch.save(import_basicsr("archs").build_network(opt["network_g"]).state_dict(), "stand_in.pth")
        stand_ins.append("path:pretrain_network_g=stand_in.pth")
    assert checked(path, *stand_ins, training="train" in opt)["name"] == opt["name"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_reads_as_people_mean_it(encoding):
    text = "# é\nbase: &base {lr: 1e-5, n: 2E3, name: 1e}\ncopy: *base\nmore:\n  <<: *base\n  n: !!float 5e3\n"
    Path("a.yml").write_text(text, encoding=encoding, newline="\r\n")
    opt, _ = read_options(Path("a.yml"), ["copy:lr=-1", "more:new=[1e-4, x=y]", "base:name=None"])
    assert opt == {
        "base": {"lr": 1e-5, "n": 2000, "name": None},
        "copy": {"lr": -1, "n": 2000, "name": "1e"},
        "more": {"lr": 1e-5, "n": 5000, "name": "1e", "new": [1e-4, "x=y"]},
    }


def test_quoted_numbers_and_switches_reach_basicsr_in_their_own_type():
    quoted = {"train": {"total_iter": "6", "warmup_iter": "2"}, "val": {"save_img": "false"}, "manual_seed": "1"}
    opt = checked(option_file(options(**quoted)))
    assert (opt["train"]["total_iter"], opt["train"]["warmup_iter"], opt["manual_seed"]) == (6, 2, 1)
    assert opt["val"]["save_img"] is False


def test_a_key_that_only_holds_an_anchor_is_allowed():
    Path("a.yml").write_text("defaults: &defaults {sigma: 5}\n" + yaml.safe_dump(options()))
    assert "defaults" not in checked("a.yml")


def test_an_override_adds_a_sibling_key_and_refuses_a_misspelt_one():
    path = option_file(options())
    assert read_options(path, ["datasets:val:dataroot_lq=noisy"])[0]["datasets"]["val"]["dataroot_lq"] == "noisy"
    with pytest.raises(MetadnError, match="Did you mean 'dataroot_gt'"):
        read_options(path, ["datasets:val:datarot_gt=clean"])


def test_neither_yaml_nor_overrides_run_code():
    Path("a.yml").write_text("name: !!python/object/apply:os.mkdir [ran]")
    with pytest.raises(MetadnError, match=r"a\.yml, line 1"):
        read_options(Path("a.yml"))
    path = option_file(options())
    with pytest.raises(MetadnError, match="force_yml"):
        read_options(path, ["name=!!python/object/apply:os.mkdir [ran]"])
    read_options(path, ["name=[__import__('os').mkdir('ran')]", """x"];__import__('os').mkdir('ran');opt["x=1"""])
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is given twice"),
        ("a:\n\tb: 1", "line 2.*spaces"),
        ("", "not an option file"),
        ("a: &a [*a]", "plain YAML"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)), "more than"),
    ],
)
def test_broken_yaml(text, message):
    Path("a.yml").write_text(text)
    with pytest.raises(MetadnError, match=message):
        read_options(Path("a.yml"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "MetaReptile"}, "model_type: .*'MetaReptileModel'"),
        ({"model_type": "TTAModel"}, "basicsr test"),
        ({"manual_sed": 1}, "manual_sed: .*'manual_seed'"),
        ({"name": "../elsewhere"}, "name: must be a plain"),
        ({"adapt": {"step": 1}}, r"adapt\.step: .*'steps'"),
        ({"adapt": {"steps": "many"}}, r"adapt\.steps: should be a valid integer"),
        ({"adapt": {"objective": "Supervised"}}, "no clean image"),
        ({"adapt": {"objective": {"type": "R2R", "alfa": 1}}}, r"adapt\.objective\.alfa: .*'alpha'"),
        ({"train": {"inner": {"stpes": 1}}}, r"train\.inner\.stpes: .*'steps'"),
        ({"train": {"total_iter": None}}, r"train\.total_iter"),
        ({"train": {"images_per_task": 3}}, "multiple of"),
        ({"train": {"optim_g": {"type": "Adma"}}}, r"train\.optim_g\.type: .*'Adam'"),
        ({"train": {"optim_g": {"lr": -1}}}, r"train\.optim_g: Invalid learning rate"),
        ({"train": {"scheduler": {"type": "MultiStepLR"}}}, r"train\.scheduler\.milestones: is missing"),
        ({"val": {"metrics": {"psnr": {"type": "calculate_pnsr"}}}}, r"val\.metrics\.psnr\.type: .*'calculate_psnr'"),
        ({"network_g": {"num_feats": 8}}, r"network_g\.num_feats: .*'num_feat'"),
        ({"network_g": {"num_feat": 16}}, "does not fit DnCNN"),
        ({"network_g": {"num_feat": -1}}, "network_g: "),
        ({"path": {"pretrain_network_g": None}}, r"path\.pretrain_network_g: is missing"),
        ({"path": {"pretrain_network_g": "gone.pth"}}, r"path\.pretrain_network_g: gone\.pth"),
        ({"datasets": {"train": {"dataroot_gt": "gone"}}}, r"datasets\.train\.dataroot_gt: gone: no such folder"),
        ({"datasets": {"train": {"noise": {"sigm": 1}}}}, r"datasets\.train\.noise: .*'sigma'"),
        ({"datasets": {"val": {"gtsize": 1}}}, r"datasets\.val\.gtsize: .*'gt_size'"),
    ],
)
def test_mistakes_name_the_key_and_the_fix(tiny_weights, changes, message):
    with pytest.raises(MetadnError, match=message):
        checked(
            option_file(options("MetaReptileModel", tiny_weights, **changes) | {"name": "run"}),
            f"name={changes.get('name', 'run')}",
        )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train:total_itr=5", "'total_iter'"),
        ("trian:total_iter=5", "'train'"),
        ("train:total_iter", "key=value"),
        ("train:optim_g:type=Addam", r"train\.optim_g\.type: .*'Adam'"),
        ("train:optim_g:beta=1", r"train\.optim_g\.beta: .*'betas'"),
        ("train:warmup_itr=1", r"train\.warmup_itr: .*'warmup_iter'"),
        ("train:scheduler=none", r"train\.scheduler\.type: is missing"),
        ("datasets:train:channels=1", "num_in_ch"),
        ("path:logs=here", r"path\.logs: unknown key"),
        ("train:pixel_opt:type=L1Los", r"train\.pixel_opt\.type: .*'L1Loss'"),
        ("datasets:train:synthesise_on=device", "Use loader"),
    ],
)
def test_mistakes_with_a_stock_model(override, message):
    with pytest.raises(MetadnError, match=message):
        checked(option_file(options("SRModel")), override)


def test_a_grey_network_gets_grey_data():
    opt = checked(option_file(options(network_g={"num_in_ch": 1})))
    assert [dataset["channels"] for dataset in opt["datasets"].values()] == [1, 1]


def test_a_stock_model_may_have_keys_of_its_own():
    assert checked(option_file(options("SRModel", blur_kernel_size=21)))["blur_kernel_size"] == 21
