"""Swagger UI at /docs.

It shares its origin with the web page, which keeps a key. FastAPI's own page would run whatever a
CDN calls the latest version, so this one names a version, and the browser checks each file's hash.
"""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

router = APIRouter(include_in_schema=False)
SOURCE = "https://cdn.jsdelivr.net/npm/swagger-ui-dist@5.36.0"
# Of the files in npm's package: openssl dgst -sha384 -binary FILE | base64
STYLE_HASH = "sha384-z/AtSaOHGn5MJ5auAHXUypohywlIWLBZo1jeGmhdpVIbCnFhxAH92cwdV41oyINc"
SCRIPT_HASH = "sha384-fUpRgC19yPykTqzdrUbdAg8NTiu16NEKf9U12J+IJWCg8/1mEI8f2+PEIz60Wyd+"
PAGE = f"""<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Shiftboss API</title>
<link rel="icon" href="page/icon.svg">
<link rel="stylesheet" href="{SOURCE}/swagger-ui.css" integrity="{STYLE_HASH}" crossorigin>
<div id="routes">
  Until Swagger UI loads, the routes are in <a href="openapi.json">openapi.json</a>.
</div>
<script src="{SOURCE}/swagger-ui-bundle.js" integrity="{SCRIPT_HASH}" crossorigin></script>
<script>SwaggerUIBundle({{url: "openapi.json", dom_id: "#routes", deepLinking: true}})</script>
</html>
"""


@router.get("/docs")
async def get_docs() -> HTMLResponse:
    return HTMLResponse(PAGE)
