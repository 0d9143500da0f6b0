import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score

from tests.weights.training.pictures import folder_of, photographs
from weights.errors import UserError
from weights.geometry import Size
from weights.search.labels import classes_in, merged, read_labelled
from weights.search.tasks import IGNORED, Segmentation, iou

LABELS = np.repeat(np.arange(4, dtype=np.uint8), 20)[None].repeat(64, axis=0)


def read(tmp_path, image, name="0.png"):
    (tmp_path / "labels").mkdir()
    image.save(tmp_path / "labels" / name)
    folders = folder_of(tmp_path / "images", photographs(1)), tmp_path / "labels"
    return read_labelled([folders], Size(4, 2))


def with_palette(labels):
    image = Image.fromarray(labels)
    image.putpalette([200, 0, 0, 0, 200, 0, 0, 0, 200, 9, 9, 9])
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(LABELS),
        Image.fromarray(LABELS).convert("RGB"),
        Image.fromarray(LABELS.astype(np.uint16)),
        with_palette(LABELS),
    ],
    ids=lambda image: image.mode,
)
def test_labels_merge_into_classes_however_they_were_saved(tmp_path, image):
    ((picture, target),) = merged(read(tmp_path, image), (("a", (3,)), ("b", (0, 2))), [1])
    assert picture.shape == (2, 4, 3)
    assert target[..., 0].tolist() == [[1, IGNORED, 1, 0]] * 2


def test_unnamed_classes_keep_their_labels(tmp_path):
    found = read(tmp_path, Image.fromarray(LABELS))
    ((_, target),) = merged(found, classes_in(found, [1]), [1])
    assert target[0, :, 0].tolist() == [0, IGNORED, 2, 3]


@pytest.mark.parametrize(
    ("image", "name", "message"),
    [
        (Image.fromarray(LABELS), "other.png", "0.png has no labels"),
        (Image.fromarray(LABELS), "0.jpg", "is a JPEG"),
        (with_palette(LABELS).convert("RGB"), "0.png", "in colour"),
        (Image.fromarray(LABELS[:32]), "0.png", "differ in size"),
        (Image.fromarray(LABELS), "0.png", "the label 2, which is in no class"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faulty_labels_are_named(tmp_path, image, name, message):
    with pytest.raises(UserError, match=message):
        merged(read(tmp_path, image, name), (("a", (0,)), ("b", (1,))), [3])


def test_iou_is_scikit_learns_over_the_pixels_that_count():
    rng = np.random.default_rng(0)
    results, targets = rng.integers(3, size=(2, 5, 8, 8, 1), dtype=np.uint8)
    targets[:, :3] = IGNORED
    expected = jaccard_score(targets[:, 3:].ravel(), results[:, 3:].ravel(), average=None)
    assert iou(results, targets, 3) == pytest.approx(expected)
    task = Segmentation(training=(), validation=(), side=8, classes=("a", "b", "c", "absent"))
    assert task.measure(results, targets) == pytest.approx(expected.mean())


def test_a_sample_is_cut_and_mirrored_with_its_labels():
    (picture,) = photographs(1)
    task = Segmentation(training=[(picture, picture[..., :1])], validation=(), side=32, classes=())
    pictures, targets = task.batch(np.random.default_rng(0), 8)
    assert pictures.shape == (8, 32, 32, 3)
    assert np.array_equal(pictures[..., :1], targets)
