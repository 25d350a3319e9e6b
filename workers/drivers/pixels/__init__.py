"""The driver that reads another driver's screenshots with OCR."""
