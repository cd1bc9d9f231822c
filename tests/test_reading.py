import re
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps

from helpers.imaging import reading
from helpers.imaging.normalization import clip_percentiles
from helpers.imaging.reading import UnreadableError, count_pages, read_scan

RAMP = np.array([[0, 1000, 30000, 65535]], np.uint16)


def written(tmp_path, pixels, **options):
    tifffile.imwrite(tmp_path / "scan.tif", pixels, **options)
    return read_scan(tmp_path / "scan.tif")


@given(
    pixels=arrays(
        st.sampled_from(["u1", "u2", "i2", "u4", "i4", "f4", "f8"]), st.tuples(st.integers(1, 20), st.integers(5, 20))
    ),
    byteorder=st.sampled_from("<>"),
    compression=st.sampled_from([None, "lzw", "zlib", "packbits"]),
    tile=st.sampled_from([None, (16, 16)]),
    bigtiff=st.booleans(),
)
def test_any_grey_tiff_reads_back(tmp_path_factory, pixels, **options):
    found = written(tmp_path_factory.getbasetemp(), pixels, **options).pixels
    np.testing.assert_array_equal(found, pixels)
    assert found.dtype == pixels.dtype and found.dtype.isnative


def test_16_bits_become_increasing_greys(tmp_path):
    assert clip_percentiles(written(tmp_path, RAMP).pixels, 0, 100).tolist() == [[0, 4, 117, 255]]


@pytest.mark.parametrize("byteorder", "<>")
def test_min_is_white_is_inverted_at_both_depths(tmp_path, byteorder):
    assert written(tmp_path, RAMP, photometric="miniswhite", byteorder=byteorder).pixels.tolist() == [
        [65535, 64535, 35535, 0]
    ]
    assert written(tmp_path, np.uint8([[0, 10, 255]]), photometric="miniswhite").pixels.tolist() == [[255, 245, 0]]


def test_nan_is_kept_out_and_reported(tmp_path):
    scan = written(tmp_path, np.float32([[0, 0.5, 1, np.nan]]))
    assert "1 non-finite" in scan.assumptions[-1]
    assert clip_percentiles(scan.pixels, 0, 100)[0, :3].tolist() == [0, 128, 255]


def test_pages_must_be_chosen_and_keep_their_own_range(tmp_path):
    pages = np.float32([np.linspace(0, top, 80).reshape(8, 10) for top in (1, 10, 5)])
    with pytest.raises(UnreadableError, match="3 page"):
        written(tmp_path, pages, photometric="minisblack")
    assert [read_scan(tmp_path / "scan.tif", page).pixels.max() for page in (1, 2, 3)] == [1, 10, 5]


def test_a_thumbnail_is_not_a_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "scan.tif") as file:
        file.write(RAMP)
        file.write(RAMP[:, :2], subfiletype=1)
    assert count_pages(tmp_path / "scan.tif") == 1


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_16_bit_colour_keeps_its_depth(tmp_path, suffix):
    imagecodecs.imwrite(tmp_path / f"scan{suffix}", np.dstack([np.uint16([[100, 1000, 4095]] * 5)] * 3))
    assert read_scan(tmp_path / f"scan{suffix}").pixels[0].tolist() == [100, 1000, 4095]


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("name", ["é扫描.PNG", "a.tif", "really_png.tiff"])
def test_colour_modes_and_names(tmp_path, mode, name):
    grey = np.arange(0, 240, 10, np.uint8).reshape(4, 6)
    Image.fromarray(grey).convert(mode).save(tmp_path / name, "TIFF" if name == "a.tif" else "PNG")
    np.testing.assert_array_equal(clip_percentiles(read_scan(tmp_path / name).pixels), clip_percentiles(grey))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_orientation_agrees_with_pillow(tmp_path, orientation, suffix):
    picture = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6))
    picture.getexif()[274] = orientation
    picture.save(tmp_path / f"scan{suffix}", exif=picture.getexif())
    np.testing.assert_array_equal(read_scan(tmp_path / f"scan{suffix}").pixels, ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("suffix", [".tif", ".png", ".bmp", ".jpg"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
def test_a_half_copied_file_is_unreadable(tmp_path, suffix, kept):
    path = tmp_path / f"scan{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (90, 90), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UnreadableError, match="empty|damaged"):
        read_scan(path)


@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    tifffile.imwrite(tmp_path / "big.tif", RAMP)
    with tifffile.TiffFile(tmp_path / "big.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(side)
    png = imagecodecs.png_encode(RAMP)
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    (tmp_path / "big.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    for name in ("big.tif", "big.png"):
        with pytest.raises(UnreadableError, match="limit"):
            read_scan(tmp_path / name)


def test_too_many_pages_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "many.tif", np.zeros((reading.MAX_PAGES + 1, 2, 5), np.uint8))
    with pytest.raises(UnreadableError, match="limit"):
        count_pages(tmp_path / "many.tif")


def test_public_tiffs_match_their_manifest(shared):
    rows = re.findall(r"^\| (\w+/\S+) \|(.*)\|$", (shared / "tiffs/MANIFEST.md").read_text(), re.MULTILINE)
    assert len(rows) == 25
    for name, cells in rows:
        _, _, _, pages, bits, _, shape, photometric, _, _, _, total, _ = (cell.strip() for cell in cells.split("|"))
        pixels = read_scan(shared / "tiffs" / name, 1).pixels
        assert count_pages(shared / "tiffs" / name) == int(pages), name
        assert pixels.shape == ((88, 590) if "orientation" in name else tuple(map(int, shape.split("x")))), name
        expected = pixels.size * (2 ** int(bits) - 1) - float(total) if photometric == "MINISWHITE" else float(total)
        assert photometric == "PALETTE" or pixels.sum(dtype=np.float64) == pytest.approx(expected), name


def test_public_tiffs_that_hold_one_picture_agree(shared):
    def read(name, page=1):
        return read_scan(shared / "tiffs/pillow" / name, page).pixels

    for twin in ("deflate", "MM.cropped", "MM.deflate", "r"):
        np.testing.assert_array_equal(read(f"16bit.{twin}.tif"), read("16bit.cropped.tif"))
    np.testing.assert_array_equal(read("12bit.cropped.tif"), read("12in16bit.tif"))
    np.testing.assert_array_equal(read("hopper4.tif"), read("hopper4I.tif"))
    assert all((read(f"g4_orientation_{n}.tif") != read("g4_orientation_1.tif")).mean() < 0.005 for n in (3, 6))
    assert read("multipage.tiff", 3).shape == (20, 20)


def test_a_stack_cut_between_pages_is_unreadable(tmp_path):
    with tifffile.TiffWriter(tmp_path / "stack.tif") as file:
        for _ in range(2):
            file.write(RAMP, contiguous=False)
    with tifffile.TiffFile(tmp_path / "stack.tif") as tiff:
        second_page = tiff.pages[1].offset
    (tmp_path / "cut.tif").write_bytes((tmp_path / "stack.tif").read_bytes()[:second_page])
    with pytest.raises(UnreadableError, match="partly copied"):
        read_scan(tmp_path / "cut.tif")
