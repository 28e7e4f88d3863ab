"""Makes small PDF files."""

import io

from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject


def pdf(*pages, password=None):
    """A page for each text, in Windows-1252. An empty password locks only against changes."""
    writer = PdfWriter()
    font = _named(
        Type="/Font", Subtype="/Type1", BaseFont="/Helvetica", Encoding="/WinAnsiEncoding"
    )
    for text in pages:
        page = writer.add_blank_page(612, 792)
        page[NameObject("/Resources")] = _named(Font=_named(F1=font))
        lines = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in text.splitlines())
        content = ContentStream(None, writer)
        content.set_data(f"BT /F1 11 Tf 14 TL 72 720 Td {lines} ET".encode())
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "the owner's password", algorithm="AES-128")
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def _named(**entries):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(value) if isinstance(value, str) else value
            for key, value in entries.items()
        }
    )
