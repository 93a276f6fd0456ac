import numpy as np
import pytest
from rasterio.enums import ColorInterp

from raster.rasters import as_image, difference, landscape, read, write
from rs_caption.errors import InputError

PHOTO = landscape(224, 224)
RED, GREEN, BLUE = PHOTO
OTHER = landscape(224, 224, seed=1)[0]


def chip(tmp_path, values, bands=None, **profile):
    return read(write(tmp_path / "a.tif", np.array(values), **profile), bands=bands)["0_0"]


def sensed(values, gain=12.0, haze=(300, 500, 800, 100)):
    """As a sensor records it: with haze, noise and thousands of levels."""
    values = np.array(values)
    noise = np.random.default_rng(0).uniform(0, gain, values.shape)
    return (values * gain + noise + np.resize(haze, len(values))[:, None, None]).astype(np.uint16)


def named(*names):
    return lambda dataset: setattr(dataset, "descriptions", names)


@pytest.mark.parametrize(
    "widen",
    [
        lambda photo: photo.astype(np.uint16),
        lambda photo: photo.astype(np.uint16) * 257,
        lambda photo: (photo / 255 * 2047).astype(np.uint16),
        lambda photo: (photo / 255 * 10000 + 1000).astype(np.int16),
        lambda photo: (photo / 255 * 0.3).astype(np.float32),
        lambda photo: photo / 255,
    ],
)
def test_a_photograph_saved_in_a_wider_type_keeps_its_colours(tmp_path, widen):
    assert difference(chip(tmp_path, widen(PHOTO)).pixels, as_image(PHOTO)) <= 1


@pytest.mark.parametrize(
    "values",
    [
        sensed(PHOTO),
        (sensed(PHOTO) / 10000).astype(np.float32),
        sensed((PHOTO / 255) ** 2.2 * 255, 16, (200, 300, 450)),
    ],
)
def test_sensor_values_come_out_in_natural_colours(tmp_path, values):
    assert difference(chip(tmp_path, values).pixels, as_image(PHOTO)) < 16


def test_the_stretch_is_one_for_the_scene_so_sea_stays_dark(tmp_path):
    values = landscape()
    values[:, :, :224] = values[:, :, :224] // 40 + np.array([20, 30, 45], np.uint8)[:, None, None]
    chips = read(write(tmp_path / "a.tif", sensed(values)))
    assert chips["0_0"].pixels.mean() < 55 < 100 < chips["0_2"].pixels.mean()


def test_a_scene_of_sea_alone_stays_blue_and_calm(tmp_path):
    pixels = chip(tmp_path, sensed(PHOTO, 0.3, (200, 400, 650))).pixels
    red, green, blue = pixels.mean(axis=(0, 1))
    assert red < green < blue < 140
    assert pixels.std(axis=(0, 1)).max() < 6


def test_near_infrared_tagged_as_alpha_hides_nothing(tmp_path):
    infrared = OTHER.copy()
    infrared[:100] = 0  # water
    result = chip(tmp_path, [*PHOTO, infrared], photometric="rgb", alpha="yes")
    assert result.valid_share == 1
    assert (result.pixels == as_image(PHOTO)).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("colours", [PHOTO, PHOTO[:1]])
def test_a_real_alpha_band_is_a_mask(tmp_path, dtype, colours):
    alpha = np.full((224, 224), np.iinfo(dtype).max, dtype)
    alpha[:56] = 0

    def tag(dataset):
        dataset.colorinterp = [*dataset.colorinterp[:-1], ColorInterp.alpha]

    assert chip(tmp_path, [*colours.astype(dtype), alpha], edit=tag).valid_share == 0.75


def test_an_empty_fourth_band_hides_everything_only_if_it_is_tagged_alpha(tmp_path):
    values = np.array([*PHOTO, 0 * RED])
    assert read(write(tmp_path / "padded.tif", values, photometric="rgb"))
    assert not read(write(tmp_path / "clear.tif", values, photometric="rgb", alpha="yes"))


def test_a_mask_band_is_a_mask(tmp_path):
    mask = np.arange(224 * 224).reshape(224, 224) >= 56 * 224
    assert chip(tmp_path, PHOTO, edit=lambda dataset: dataset.write_mask(mask)).valid_share == 0.75


@pytest.mark.parametrize("gap", [np.nan, -9999, -3.4e38, np.inf])
def test_gaps_in_float_data_need_no_declaration(tmp_path, gap):
    values = (PHOTO / 255).astype(np.float32)
    values[:, :56] = gap
    result = chip(tmp_path, values)
    assert result.valid_share == 0.75
    assert (result.pixels[56:] == as_image(PHOTO)[56:]).all()


def test_a_palette_gives_its_colours_and_its_transparency(tmp_path):
    indexes = (RED // 16)[None]
    indexes[:, :56] = 0
    colours = {index: (index * 9, 250 - index * 7, 40, 255) for index in range(16)}
    result = chip(tmp_path, indexes, nodata=0, edit=lambda dataset: dataset.write_colormap(1, colours))
    assert result.valid_share == 0.75
    assert tuple(result.pixels[200, 100]) == colours[indexes[0, 200, 100]][:3]


def test_one_band_is_a_grey_photograph(tmp_path):
    for values in (PHOTO[:1], sensed(PHOTO[:1])):
        pixels = chip(tmp_path, values).pixels
        assert (pixels == pixels[..., :1]).all()
        assert difference(pixels[..., 0], RED) < 16


def with_wavelengths(dataset):
    for band, micrometres in enumerate((0.44, 0.49, 0.56, 0.665, 0.71), 1):
        dataset.update_tags(band, wavelength=micrometres)


@pytest.mark.parametrize(
    ("values", "edit"),
    [
        ([BLUE, GREEN, RED], named("Blue", "Green", "Red")),
        ([OTHER, BLUE, GREEN, OTHER, RED], named("coastal_blue", "blue", "green", "red edge", "red")),
        ([BLUE, GREEN, RED, OTHER], named("B02", "B03", "B04", "B08")),
        ([OTHER, BLUE, GREEN, RED, OTHER, OTHER, OTHER], named(*(f"SR_B{n}" for n in range(1, 8)))),
        ([BLUE, GREEN, RED, OTHER, OTHER, OTHER], named(*(f"SR_B{n}" for n in (1, 2, 3, 4, 5, 7)))),
        ([OTHER, BLUE, GREEN, RED, OTHER], with_wavelengths),
        ([OTHER, BLUE, GREEN, OTHER, RED, OTHER, OTHER, OTHER], None),
        ([OTHER, BLUE, GREEN, RED, *[OTHER] * 9], None),
        ([RED, GREEN, BLUE, OTHER], None),
    ],
)
def test_true_colour_bands_are_found(tmp_path, values, edit):
    assert (chip(tmp_path, np.array(values, np.uint16) * 8, edit=edit).pixels == as_image(PHOTO)).all()


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 1, 0, 3]])
@pytest.mark.parametrize("store", [sensed, lambda values: np.array(values, np.uint16) * 40])
def test_four_unnamed_bands_are_ordered_by_their_pixels_whatever_the_tags(tmp_path, order, store):
    pixels = chip(tmp_path, store([*PHOTO, OTHER])[order], photometric="rgb").pixels
    assert difference(pixels, as_image(PHOTO)) < difference(pixels[..., ::-1], as_image(PHOTO))


@pytest.mark.parametrize(
    ("values", "edit"),
    [
        (sensed([GREEN, GREEN, GREEN, OTHER], haze=0), None),
        (sensed([OTHER] * 6), None),
        (sensed([OTHER, RED, GREEN, BLUE]), None),
        (sensed([BLUE, BLUE, GREEN, RED, OTHER, RED, RED, GREEN]), None),
        ([RED, GREEN], None),
        ([OTHER, RED, GREEN], named("NIR", "Red", "Green")),
    ],
)
def test_an_order_that_cannot_be_told_is_asked_for(tmp_path, values, edit):
    with pytest.raises(InputError, match=r"cannot tell.*--bands"):
        chip(tmp_path, values, edit=edit)


def test_the_users_bands_win(tmp_path):
    assert (chip(tmp_path, [OTHER, BLUE, GREEN, RED], (4, 3, 2)).pixels == as_image(PHOTO)).all()
    with pytest.raises(InputError, match="band 5, but it has 3"):
        chip(tmp_path, PHOTO, (5, 3, 2))


def test_three_files_make_one_picture(tmp_path):
    files = tuple(
        write(tmp_path / f"{n} & co.tif", band[None].astype(np.uint16) * 8) for n, band in enumerate(PHOTO)
    )
    assert (read(files)["0_0"].pixels == as_image(PHOTO)).all()
    with pytest.raises(InputError, match="differ in size"):
        read((*files[:2], write(tmp_path / "small.tif", PHOTO[:1, :99])))
