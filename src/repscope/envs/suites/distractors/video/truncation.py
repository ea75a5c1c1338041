"""Tell whether a video file was cut off, as by a download that did not finish.

FFmpeg reads such a file up to the cut and reports an ordinary end. But most containers state
their own length or mark their end, so each check here compares that with the file's bytes.
"""

import re
from collections.abc import Callable
from mmap import ACCESS_READ, mmap
from typing import BinaryIO

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_MP4_BOXES = b"ftyp free mdat meta mfra moof moov sidx skip styp uuid wide".split()
_OGG_END_OF_STREAM = 4
_TRANSPORT_PACKET_SIZES = (188, 192, 204)


def is_cut_off(file: BinaryIO, container_format: str) -> bool:
    """Whether the file ends early. `container_format` is FFmpeg's name, such as `matroska,webm`."""
    check = _CHECKS.get(container_format.partition(",")[0])
    if check is None:
        return False
    with mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        return check(data)


def _matroska(data: mmap) -> bool:
    """Each element has an id, a size and its contents. A live recording leaves some sizes open."""
    position = 0
    while position < len(data) and data[position]:
        is_segment = data[position : position + 4] == _MATROSKA_SEGMENT
        position += _ebml_width(data[position])
        if position >= len(data):
            return True
        width = _ebml_width(data[position])
        open_size = 2 ** (7 * width) - 1
        size = int.from_bytes(data[position : position + width]) & open_size
        position += width
        if size != open_size:
            position += size
            if is_segment:  # It holds the whole video, and other bytes may follow it.
                break
    return position > len(data)


def _ebml_width(first_byte: int) -> int:
    """The bytes in one of Matroska's numbers: one more than its leading zero bits."""
    return 9 - first_byte.bit_length()


def _mp4(data: mmap) -> bool:
    """Each box begins with its size and a name of four letters. A size of 1 means a longer one."""
    position = 0
    while data[position + 4 : position + 8] in _MP4_BOXES:
        size = int.from_bytes(data[position : position + 4])
        if size == 1:
            size = int.from_bytes(data[position + 8 : position + 16])
        if size == 0:  # The box runs to the end of the file.
            return False
        position += size
    return position > len(data)


def _avi(data: mmap) -> bool:
    """Each RIFF chunk states its size, unless it was written to a pipe."""
    position = 0
    while data[position : position + 4] == b"RIFF":
        size = int.from_bytes(data[position + 4 : position + 8], "little")
        if size == 2**32 - 1:
            return False
        position += 8 + size
    return position > len(data)


def _asf(data: mmap) -> bool:
    """The header states the size of the file."""
    start = data.find(_ASF_FILE_PROPERTIES)
    return start >= 0 and int.from_bytes(data[start + 40 : start + 48], "little") > len(data)


def _flv(data: mmap) -> bool:
    """Each tag has a header of 11 bytes that holds its size, and is followed by 4 more bytes."""
    position = int.from_bytes(data[5:9]) + 4
    while position < len(data):
        position += 11 + int.from_bytes(data[position + 1 : position + 4]) + 4
    return position > len(data)


def _ogg(data: mmap) -> bool:
    """The last page is whole, and is marked as the end of its stream."""
    page = data[data.rfind(b"OggS\0") :]
    if len(page) < 27:
        return True
    segment_sizes = page[27 : 27 + page[26]]
    is_whole = len(page) >= 27 + page[26] + sum(segment_sizes)
    return not (is_whole and page[5] & _OGG_END_OF_STREAM)


def _gif(data: mmap) -> bool:
    """An empty block and a semicolon end the file."""
    return not re.search(rb"\x00;[\x00\s]*\Z", data[-1024:])


def _y4m(data: mmap) -> bool:
    """The frames are not compressed, so the last is as long as the first."""
    marker = b"FRAME\n"
    first, last = data.find(marker), data.rfind(marker)
    second = data.find(marker, first + 1)
    return second >= 0 and len(data) - last != second - first


def _program_stream(data: mmap) -> bool:
    """A packet begins with a start code and its size, which is under 64 KiB."""
    tail = data[-(2**17) :]
    headers = list(re.finditer(rb"\x00\x00\x01[\xbb-\xef](..)", tail, re.DOTALL))
    return bool(headers) and headers[-1].end() + int.from_bytes(headers[-1][1]) > len(tail)


def _transport_stream(data: mmap) -> bool:
    """All packets have one size."""
    return all(len(data) % size for size in _TRANSPORT_PACKET_SIZES)


_CHECKS: dict[str, Callable[[mmap], bool]] = {
    "asf": _asf,
    "avi": _avi,
    "flv": _flv,
    "gif": _gif,
    "matroska": _matroska,
    "mov": _mp4,
    "mpeg": _program_stream,
    "mpegts": _transport_stream,
    "ogg": _ogg,
    "yuv4mpegpipe": _y4m,
}
