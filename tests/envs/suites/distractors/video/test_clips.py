import os
import shutil
import sys
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from repscope.envs.suites.distractors.video import decoding
from repscope.envs.suites.distractors.video.clips import describe_source, load_clips
from repscope.errors import MissingExtraError, UserError


def flat(colour, height=16, width=16):
    return np.full((height, width, 3), colour, np.uint8)


def write_video(path, images, codec="ffv1", pixels="bgr0", rate=25, rotation=0, **options):
    av = pytest.importorskip("av")
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate)
        context = stream.codec_context
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt = pixels
        if rotation:
            stream.set_display_rotation(rotation)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def write_frames(folder, *colours):
    folder.mkdir(parents=True, exist_ok=True)
    for number, colour in enumerate(colours):
        Image.fromarray(flat(colour)).save(folder / f"{number}.png")


def load(folder, split="train", train_clips=1, test_clips=0, max_frames=100):
    return load_clips(
        folder, split, size=8, train_clips=train_clips, test_clips=test_clips, max_frames=max_frames
    )


def only_clip(folder, **keys):
    return load(folder, **keys).frames[0]


def reds(clip):
    return clip[:, 0, 4, 4].tolist()


def describe(folder):
    return describe_source(folder, train_clips=1, test_clips=1)


def test_clips_are_split_in_natural_order_ignoring_case(tmp_path):
    write_frames(tmp_path / "Clip10", 4)
    write_video(tmp_path / "clip2.MKV", [flat(3)])
    write_video(tmp_path / "clip.avi", [flat(2)])
    write_frames(tmp_path / "bear", 1)
    (tmp_path / "unused.mp4").write_text("damaged, but never chosen")
    train, test = (load(tmp_path, split, 2, 2) for split in ("train", "test"))
    assert (train.names, test.names) == (["bear", "clip.avi"], ["clip2.MKV", "Clip10"])
    assert [reds(clip) for clip in train.frames + test.frames] == [[1], [2], [3], [4]]


def test_frames_of_any_size_sort_as_numbers_into_a_read_only_array(tmp_path):
    (tmp_path / "clip").mkdir()
    for number, suffix in [(10, "PNG"), (2, "bmp"), (1, "tiff")]:
        image = flat((number, 100, 200), height=3 * number, width=20)
        Image.fromarray(image).save(tmp_path / "clip" / f"frame{number}.{suffix}")
    clip = only_clip(tmp_path)
    assert (clip.shape, clip.dtype) == ((3, 3, 8, 8), np.uint8)
    assert clip[:, :, 0, 0].tolist() == [[1, 100, 200], [2, 100, 200], [10, 100, 200]]
    assert clip.flags.c_contiguous
    assert not clip.flags.writeable


def test_stray_files_are_skipped(tmp_path):
    write_frames(tmp_path / "zebra", 7, 8)
    write_frames(tmp_path / "__MACOSX", 1)
    (tmp_path / "empty").mkdir()
    for name in ["notes.txt", "Thumbs.db", ".DS_Store", "._x.mp4", "._0.png"]:
        (tmp_path / name).write_text("stray")
        (tmp_path / "zebra" / name).write_text("stray")
    (tmp_path / "cover.jpg").write_text("stray")
    assert reds(only_clip(tmp_path)) == [7, 8]


@pytest.fixture
def davis(tmp_path):
    write_frames(tmp_path / "Annotations/480p/bear", 1)
    write_frames(tmp_path / "JPEGImages/1080p/bear", 2)
    write_frames(tmp_path / "JPEGImages/480p/bear", 3)
    return tmp_path


@pytest.mark.parametrize("level", [".", "JPEGImages", "JPEGImages/480p"])
def test_davis_is_found_from_any_level(davis, level):
    clips = load(davis / level)
    assert (clips.names, reds(clips.frames[0])) == (["bear"], [3])


@pytest.mark.parametrize("level", ["Annotations", "Annotations/480p"])
def test_the_masks_of_davis_are_refused(davis, level):
    with pytest.raises(UserError, match=r"masks.*JPEGImages"):
        load(davis / level)


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "rate"),
    [
        ("a.MP4", "libx264", "yuv420p", 60),
        ("a.mov", "mpeg4", "yuv420p", Fraction(30000, 1001)),
        ("a.ts", "libx264", "yuv420p", 25),
        ("a.mpg", "mpeg2video", "yuv420p", 25),
        ("a.webm", "libvpx", "yuv420p", 1),
        ("a.Avi", "ffv1", "gray", 5),
        ("a.mkv", "ffv1", "yuv444p10le", 240),
    ],
)
def test_a_video_of_any_format_and_rate_gives_each_frame_once(tmp_path, name, codec, pixels, rate):
    greys = [20, 70, 120, 170, 220]
    write_video(tmp_path / name, [flat(grey) for grey in greys], codec, pixels, rate)
    np.testing.assert_allclose(only_clip(tmp_path)[:, :, 4, 4].T, [greys] * 3, atol=4)


def test_a_video_whose_tags_are_not_utf_8_is_read(tmp_path):
    write_video(video := tmp_path / "a.mov", [flat(7)], "png", "rgb24")
    data = video.read_bytes()
    assert b"VideoHandler" in data
    video.write_bytes(data.replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    assert reds(only_clip(tmp_path)) == [7]


def test_a_palette_video_keeps_its_colours(tmp_path):
    pytest.importorskip("av")
    first, second = (Image.fromarray(flat(colour)) for colour in [(200, 10, 30), (5, 90, 250)])
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second], duration=[20, 900])
    assert only_clip(tmp_path)[:, :, 4, 4].tolist() == [[200, 10, 30], [5, 90, 250]]


def test_grey_deep_and_palette_frames_become_rgb(tmp_path):
    (clip := tmp_path / "clip").mkdir()
    Image.new("L", (9, 9), 50).save(clip / "0.JPG")
    Image.fromarray(np.full((9, 9), 100 * 257, np.uint16)).save(clip / "1.png")
    palette = Image.new("P", (9, 9), 1)
    palette.putpalette([0, 0, 0, 10, 20, 30])
    palette.save(clip / "2.png", transparency=bytes([0, 128]))
    assert only_clip(tmp_path)[:, :, 4, 4].tolist() == [[50] * 3, [100] * 3, [10, 20, 30]]


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2)], ids=["wide", "tall"])
def test_the_whole_frame_is_squashed_with_antialiasing(tmp_path, axes):
    image = flat(0, 64, 256)
    image[:, ::2] = 200
    image[:, :64] = image[:, -64:] = 255  # which a central crop would leave out
    write_video(tmp_path / "a.mkv", [image.transpose(axes).copy()])
    (tmp_path / "b").mkdir()
    Image.fromarray(image.transpose(axes)).save(tmp_path / "b/0.png")
    for clip in load(tmp_path, train_clips=2).frames:
        row = clip[0, 0].transpose(axes[:2])[4]
        np.testing.assert_allclose(row, [255, 255, 100, 100, 100, 100, 255, 255], atol=16)


def test_footage_from_a_turned_camera_is_set_upright(tmp_path):
    image = flat(0, 8, 8)
    image[0, 0] = 255
    write_video(tmp_path / "a.mov", [image], "png", "rgb24", rotation=-90)
    (tmp_path / "b").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation: a quarter turn clockwise
    Image.fromarray(image).save(tmp_path / "b/0.png", exif=exif)
    for clip in load(tmp_path, train_clips=2).frames:
        assert np.argwhere(clip[0, 0]).tolist() == [[0, 7]]


def test_only_the_first_frames_of_a_long_clip_are_decoded(tmp_path, monkeypatch):
    write_video(tmp_path / "a.mkv", [flat(grey) for grey in range(50)])
    write_frames(tmp_path / "b", 5, 6, 7, 8)
    squash, shrunk = decoding._squash, []
    monkeypatch.setattr(decoding, "_squash", lambda *given: shrunk.append(1) or squash(*given))
    clips = load(tmp_path, train_clips=2, max_frames=3)
    assert [reds(clip) for clip in clips.frames] == [[0, 1, 2], [5, 6, 7]]
    assert len(shrunk) == 6


def test_a_clip_is_decoded_again_only_when_it_changes(tmp_path):
    write_frames(tmp_path / "a", 1, 2)
    assert only_clip(tmp_path) is only_clip(tmp_path)
    write_frames(tmp_path / "a", 3)
    os.utime(tmp_path / "a/0.png", (1, 1))  # some file systems keep only whole seconds
    assert reds(only_clip(tmp_path)) == [3, 2]
    write_frames(tmp_path / "a", 3, 2, 9)
    assert reds(only_clip(tmp_path)) == [3, 2, 9]


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("duplicate", [shutil.copy, os.link, os.symlink])
def test_a_clip_in_both_splits_is_refused(tmp_path, split, duplicate):
    write_video(tmp_path / "a.mkv", [flat(1), flat(2)])
    duplicate(tmp_path / "a.mkv", tmp_path / "b.mkv")
    with pytest.raises(UserError, match=r"training clip a\.mkv and the test clip b\.mkv"):
        load(tmp_path, split, test_clips=1)


def test_the_same_frames_in_another_form_are_refused_only_across_splits(tmp_path):
    write_video(tmp_path / "a.mkv", [flat(1), flat(2)])
    write_frames(tmp_path / "b", 1, 2)
    write_frames(tmp_path / "c", 1, 3)
    assert load(tmp_path, "test", 2, 1).names == ["c"]
    with pytest.raises(UserError, match=r"a\.mkv and the test clip b "):
        load(tmp_path, "train", 1, 2)


def test_a_folder_without_enough_clips_is_named_with_the_fix(tmp_path):
    with pytest.raises(UserError, match=r"absent is not a folder\. Set env\.videos"):
        load(tmp_path / "absent")
    with pytest.raises(UserError, match=f"no clips in .*{tmp_path.name}"):
        load(tmp_path)
    write_frames(tmp_path / "bear", 1)
    with pytest.raises(UserError, match=r"bear holds the frames of one clip.*folder above"):
        load(tmp_path / "bear")
    with pytest.raises(UserError, match=r"found 1, need 8.*env\.train_clips.*env\.test_clips"):
        load(tmp_path, "train", 2, 6)


@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_a_damaged_test_video_is_named_before_training(tmp_path, kept):
    write_frames(tmp_path / "a", 1)
    noise = np.random.default_rng(0).integers(256, size=(10, 32, 32, 3), dtype=np.uint8)
    write_video(video := tmp_path / "b.mp4", noise, "libx264", "yuv420p", movflags="faststart")
    os.truncate(video, int(kept * video.stat().st_size))
    with pytest.raises(UserError, match=r"cannot read the video .*b\.mp4.*Replace it"):
        load(tmp_path, test_clips=1)


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "options"),
    [
        ("a.mkv", "ffv1", "bgr0", {}),
        ("a.mkv", "libx264", "yuv420p", {}),
        ("a.webm", "libvpx", "yuv420p", {}),
        ("a.webm", "libvpx", "yuv420p", {"live": "1"}),
        ("a.y4m", "rawvideo", "yuv420p", {}),
        ("a.avi", "mpeg4", "yuv420p", {}),
        ("a.mp4", "libx264", "yuv420p", {"movflags": "faststart"}),
        ("a.mp4", "mpeg4", "yuv420p", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.flv", "flv", "yuv420p", {}),
        ("a.wmv", "wmv2", "yuv420p", {}),
        ("a.ts", "libx264", "yuv420p", {}),
        ("a.m2ts", "libx264", "yuv420p", {}),
        ("a.mpg", "mpeg2video", "yuv420p", {}),
        ("a.gif", "gif", "rgb8", {}),
        ("a.ogv", "libvpx", "yuv420p", {}),
    ],
)
def test_a_cut_off_video_is_refused_by_name(tmp_path, name, codec, pixels, options):
    noise = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)
    write_video(tmp_path / name, noise, codec, pixels, **options)
    assert len(only_clip(tmp_path)) == 20
    size = (tmp_path / name).stat().st_size
    for share in (0.9, 0.7, 0.5, 0.3):
        os.truncate(tmp_path / name, int(share * size) | 1)  # an odd size is inside a packet
        with pytest.raises(UserError, match=f"cannot read the video .*{name}"):
            load(tmp_path)


@pytest.mark.parametrize("name", ["a.mkv", "a.mov", "a.avi"])
def test_a_whole_video_with_other_bytes_after_it_is_read(tmp_path, name):
    write_video(tmp_path / name, [flat(1), flat(2)], "libx264rgb", "rgb24")
    with (tmp_path / name).open("ab") as file:
        file.write(b"TAG a title that a player added")
    assert len(only_clip(tmp_path)) == 2


@pytest.mark.parametrize("kept", [0, 50])
def test_a_damaged_frame_is_named(tmp_path, kept):
    write_frames(tmp_path / "a", 1, 2)
    os.truncate(tmp_path / "a/1.png", kept)
    with pytest.raises(UserError, match=r"cannot read the frame .*1\.png.*Replace it"):
        load(tmp_path)


def test_a_broken_link_is_named_rather_than_skipped(tmp_path):
    (tmp_path / "a.mp4").symlink_to(tmp_path / "gone")
    write_frames(tmp_path / "b", 1)
    with pytest.raises(UserError, match=r"cannot read .*a\.mp4"):
        load(tmp_path)


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "b.mkv", [flat(1)])
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile b.mkv\n")
    with pytest.raises(UserError, match=r"cannot read the video .*a\.mp4"):
        load(tmp_path)


def test_only_video_files_need_pyav(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    write_frames(tmp_path / "a", 1)
    (tmp_path / "b.mp4").touch()
    assert reds(only_clip(tmp_path)) == [1]
    with pytest.raises(MissingExtraError, match="Reading videos needs the control extra"):
        load(tmp_path, test_clips=1)


def test_the_source_line_follows_the_contents_and_not_the_place(tmp_path):
    write_frames(tmp_path / "here/a", 1, 2)
    (tmp_path / "here/b.mp4").write_bytes(bytes(5_000_000))
    line = describe(tmp_path / "here")
    assert line.startswith("train: a; test: b.mp4 (")
    moved = shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert describe(moved) == line
    write_frames(moved / "a", 1, 3)
    (tmp_path / "here/b.mp4").write_bytes(bytes(4_999_999) + b"x")
    assert len({line, describe(moved), describe(tmp_path / "here")}) == 3


def test_the_source_line_stays_short_with_many_clips(tmp_path):
    for number in range(20):
        write_frames(tmp_path / str(number), number)
    line = describe_source(tmp_path, train_clips=2, test_clips=18)
    assert line.startswith("train: 0, 1; test: 2, 3, 4, 5, 6, 7 and 12 more (")
