"""Finding the words and the empty boxes in a picture. These calls block."""

import os
from queue import SimpleQueue
from typing import Any

import cv2
import numpy as np

from readproof.workers.drivers.pixels.layout import Box, Words

# A field is at least this wide, and between these heights.
_NARROWEST, _LOWEST, _HIGHEST = 140, 15, 300
_WHITE = 250
# Two on a thread each, and with no padded batches, take under half the CPU of the defaults for the same words.
ENGINES = 2
_SETTINGS = {
    "Global.log_level": "critical",
    "Global.use_cls": False,
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
    "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
    "Rec.rec_batch_num": 1,
}


class OcrReader:
    """A pool of OCR engines, which any thread may use."""

    def __init__(self) -> None:
        # Before the import. The engine's runtime would otherwise report to its makers.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from rapidocr import RapidOCR

        self._engines = SimpleQueue[RapidOCR]()
        for _ in range(ENGINES):
            self._engines.put(RapidOCR(params=_SETTINGS))

    def read(self, png: bytes) -> tuple[list[Words], list[Box]]:
        image = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)
        assert image is not None
        engine = self._engines.get()
        try:
            found: Any = engine(image)
        finally:
            self._engines.put(engine)
        corners = zip(found.boxes, found.txts, strict=True) if getattr(found, "txts", None) else ()
        words = [Words(text.strip(), Box(*map(int, (*at.min(0), *at.max(0))))) for at, text in corners if text.strip()]
        return words, _white_rectangles(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))


def _white_rectangles(grey: np.ndarray) -> list[Box]:
    # Shrunk a little, or the white would run out through the rounded corners of a thin border.
    white = cv2.erode((grey >= _WHITE).astype(np.uint8), np.ones((2, 2), np.uint8))
    outlines, nesting = cv2.findContours(white, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    boxes = []
    for number, outline in enumerate(outlines):
        left, top, width, height = cv2.boundingRect(outline)
        is_hole = nesting[0][number][3] >= 0
        is_square = cv2.contourArea(cv2.convexHull(outline)) > 0.9 * (width - 1) * (height - 1)
        if not is_hole and is_square and width >= _NARROWEST and _LOWEST <= height <= _HIGHEST:
            boxes.append(Box(left, top, left + width, top + height))
    return boxes
