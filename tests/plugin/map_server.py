"""Serves a raster on loopback: XYZ tiles, WMS and WMTS. It also poses as a proxy that forwards nothing."""

import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Lock, Thread
from urllib.parse import parse_qsl, quote, urlsplit

from osgeo import gdal
from qgis.core import QgsProject, QgsRasterLayer

HALF_WORLD = 20037508.342789244
_WMS = """<WMT_MS_Capabilities version="1.1.1" xmlns:xlink="http://www.w3.org/1999/xlink"><Capability>
<Request><GetMap><Format>image/png</Format>
<DCPType><HTTP><Get><OnlineResource xlink:href="{url}/wms?"/></Get></HTTP></DCPType></GetMap></Request>
<Layer><Name>ortho</Name><Title>ortho</Title><SRS>EPSG:3857</SRS>
<LatLonBoundingBox minx="-124" miny="43" maxx="-122" maxy="45"/></Layer></Capability></WMT_MS_Capabilities>"""
_WMTS = """<Capabilities xmlns="http://www.opengis.net/wmts/1.0" xmlns:ows="http://www.opengis.net/ows/1.1"
version="1.0.0"><Contents><Layer><ows:Identifier>ortho</ows:Identifier>
<ows:WGS84BoundingBox><ows:LowerCorner>-124 43</ows:LowerCorner><ows:UpperCorner>-122 45</ows:UpperCorner>
</ows:WGS84BoundingBox><Style isDefault="true"><ows:Identifier>default</ows:Identifier></Style>
<Format>image/png</Format><TileMatrixSetLink><TileMatrixSet>web</TileMatrixSet></TileMatrixSetLink>
<ResourceURL format="image/png" resourceType="tile"
template="{url}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.png"/>
</Layer><TileMatrixSet><ows:Identifier>web</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS>
<TileMatrix><ows:Identifier>18</ows:Identifier><ScaleDenominator>2132.729583849784</ScaleDenominator>
<TopLeftCorner>-20037508.342789244 20037508.342789244</TopLeftCorner><TileWidth>256</TileWidth>
<TileHeight>256</TileHeight><MatrixWidth>262144</MatrixWidth><MatrixHeight>262144</MatrixHeight></TileMatrix>
</TileMatrixSet></Contents></Capabilities>"""


class MapServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, raster):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.trouble = lambda request: None
        """May give a status, a content type and a body to send in place of a picture."""
        self.answering = Event()
        self.answering.set()
        self._raster, self._gdal = str(raster), Lock()
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """QGIS hangs up on what it no longer needs."""

    def add_layer(self, kind="xyz", query="", extra=""):
        common = "crs=EPSG:3857&format=image/png&layers=ortho"
        source = {
            "xyz": f"type=xyz&zmax=19&url={self.url}/" + quote("{z}/{x}/{y}.png" + query, safe="/?"),
            "wms": f"{common}&styles&url={self.url}/wms",
            "wmts": f"{common}&styles=default&tileMatrixSet=web&url={self.url}/WMTSCapabilities.xml",
        }[kind]
        layer = QgsRasterLayer(source + extra, "Web map", "wms")
        assert layer.isValid()
        return QgsProject.instance().addMapLayer(layer)

    def picture(self, bounds, width, height):
        with self._gdal:
            options = {"outputBounds": bounds, "width": width, "height": height, "resampleAlg": "cubic"}
            warped = gdal.Warp("", self._raster, format="MEM", dstSRS="EPSG:3857", dstAlpha=True, **options)
            gdal.GetDriverByName("PNG").CreateCopy("/vsimem/map.png", warped, options=["ZLEVEL=1"])
            file = gdal.VSIFOpenL("/vsimem/map.png", "rb")
            content = gdal.VSIFReadL(1, gdal.VSIStatL("/vsimem/map.png").size, file)
            gdal.VSIFCloseL(file)
        return bytes(content)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.answering.wait()
        status, kind, body = self._capabilities() or self.server.trouble(self) or self._picture()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.server.requests.append(self.path)
        self.send_error(502)

    def _capabilities(self):
        if "Capabilities" in self.path:
            document = _WMTS if "WMTSCapabilities" in self.path else _WMS
            return 200, "text/xml", document.format(url=self.server.url).encode()
        return None

    def _picture(self):
        url = urlsplit(self.path)
        if url.path == "/wms":
            query = dict(parse_qsl(url.query))
            window = list(map(float, query["BBOX"].split(","))), int(query["WIDTH"]), int(query["HEIGHT"])
        else:
            zoom, column, row = map(int, re.findall(r"\d+", url.path))
            side = 2 * HALF_WORLD / 2**zoom
            left, top = column * side - HALF_WORLD, HALF_WORLD - row * side
            window = (left, top - side, left + side, top), 256, 256
        return 200, "image/png", self.server.picture(*window)

    def log_message(self, *_):
        pass
