import numpy as np
import pytest

from tests.weights.search.fakes import settings
from tests.weights.training.pictures import photographs
from weights.search.designs import SCALES, Listing1, ablations
from weights.search.genome import Genome, Kind, Node
from weights.search.tasks import IGNORED, Restoration, Segmentation

tf = pytest.importorskip("tensorflow")

from weights.search import unet  # noqa: E402
from weights.search.layers import seed_weights  # noqa: E402
from weights.search.trainer import Trainer, cross_entropy  # noqa: E402

FLARE = Restoration(training=[(x, x) for x in photographs(2)], validation=(), side=32)
CLASSES = Segmentation(training=(), validation=(), side=32, classes=("a", "b"))
PICTURES = np.random.default_rng(0).random((2, 32, 32, 3), np.float32)


def test_every_kind_of_block_can_be_built():
    chain = [kind for kind in Kind if kind not in (Kind.RELU, Kind.STRIDED)]
    kinds = [Kind.STRIDED, Kind.RELU, *chain]
    nodes = tuple(Node(kind, 4, 3, index, 0) for index, kind in enumerate(kinds))
    blueprint = Genome(nodes, len(nodes)).blueprint()
    assert {block.kind for block in blueprint.blocks[1:]} == set(Kind)
    assert Trainer(settings(), FLARE).screen(blueprint).cost


@pytest.mark.slow
def test_random_networks_can_be_built():
    rng, trainer = np.random.default_rng(0), Trainer(settings(), FLARE)
    assert {trainer.screen(Genome.random(rng).blueprint()).refusal for _ in range(40)} == {None}


def test_listing_1_has_the_thesiss_size():
    found = Trainer(settings(), FLARE).screen(Listing1(residual=False))
    assert (found.parameters, found.macs) == (89_731, 3_404.75)


def test_the_ablation_starts_with_the_papers_study_and_misses_no_choice():
    kept = [design.scales for design in ablations()]
    assert kept[:3] == [(2, 4, 8, 16), (4, 8, 16), (8, 16)]
    assert len(set(kept)) == len(kept) == 16


def test_drop_path_trains_exactly_the_networks_that_pruning_exports():
    net = unet.UNet(CLASSES, width=3)
    seed_weights(net.whole, 0)
    tried = set()
    for seed in ([0, step] for step in range(4)):
        on = tf.random.stateless_uniform([len(SCALES)], seed).numpy() >= unet.DROP_SHARE
        kept = tuple(np.compress(on, SCALES).tolist())
        tried.add(kept)
        model = net.pruned(kept)
        found, expected = net.with_drop_path(PICTURES, True, seed), model(PICTURES, training=True)
        np.testing.assert_allclose(found, expected, atol=1e-5)
        blocks = {layer.name[:-1] for layer in model.layers if hasattr(layer, "kernel")}
        assert blocks == {"stem", "head", *(f"{way}{n}" for way in ("down", "up") for n in kept)}
    assert len(tried) > 1


def test_a_pruned_network_gets_statistics_of_its_own():
    model = unet.UNet(CLASSES, width=3).pruned([4])
    unet.renormalise(model, [PICTURES * 255] * 2)
    np.testing.assert_allclose(model(PICTURES), model(PICTURES, training=True), atol=1e-4)


def test_ignored_pixels_do_not_train():
    target = tf.constant([[[[1], [IGNORED]]]], tf.float32) / 255
    scores = tf.Variable([[[[0.0, 0.0], [5.0, -5.0]]]])
    with tf.GradientTape() as tape:
        loss = cross_entropy(None, target, scores)
    assert float(loss) == pytest.approx(np.log(2))
    assert tape.gradient(loss, scores).numpy().ravel().tolist() == [0.5, -0.5, 0, 0]
