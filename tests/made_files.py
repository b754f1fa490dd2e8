"""Files that tests of several parts make."""

import numpy as np
import pydicom
import tifffile
from PIL import Image, PngImagePlugin
from pydicom import uid


def dicom(pixels, photometric="MONOCHROME2", **fields):
    data = pydicom.Dataset()
    data.set_pixel_data(pixels, photometric, 12)
    data.SOPClassUID = uid.CTImageStorage
    data.PatientName = "Private^Field"
    for name, value in fields.items():
        setattr(data, name, value)
    return data


def save(data, path):
    data.save_as(path, enforce_file_format=True)
    return path


def reinterpreted(folder, color):
    """Files that 0.1.0 read in another way, from 8-bit colors, and the picture that it saw."""
    gray = color[..., 1]
    table = (np.arange(256) * [[257], [200], [90]]).astype(np.uint16) // 257 * 257
    tifffile.imwrite(folder / "table.tif", gray, imagej=True, colormap=table)
    tifffile.imwrite(folder / "inverted.tif", ~gray, imagej=True, photometric="miniswhite")
    tifffile.imwrite(folder / "nodata.tif", gray, extratags=[(42113, "s", 0, str(gray[0, 0]))])
    planes = np.dstack([color, gray]) * np.uint16(257)
    tifffile.imwrite(folder / "four.tif", planes, photometric="rgb")
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", (100_000).to_bytes(4))
    Image.fromarray(color).save(folder / "linear.png", pnginfo=info)
    return {
        "table.tif": (table // 257).T.astype(np.uint8)[gray],
        "inverted.tif": gray,
        "nodata.tif": gray,
        "four.tif": color,
        "linear.png": color,
    }
