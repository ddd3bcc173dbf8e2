"""A script that prints the major version of DISPLAY's software Mesa.

It prints 0 for any other OpenGL driver. It has its own process, since loading a driver can crash.
"""

import sys
from ctypes import CDLL, CFUNCTYPE, c_char_p, c_int, c_uint, c_void_p

GLX_RENDERER_VERSION_MESA = 0x8185
GLX_RENDERER_ACCELERATED_MESA = 0x8186


def query_software_mesa_version() -> int:
    xlib, glx = CDLL("libX11.so.6"), CDLL("libGL.so.1")
    xlib.XOpenDisplay.restype = glx.glXGetProcAddressARB.restype = c_void_p
    glx.glXQueryExtensionsString.restype = c_char_p
    if not (display := c_void_p(xlib.XOpenDisplay(None))):
        sys.exit("XOpenDisplay failed.")
    screen = xlib.XDefaultScreen(display)
    if b"GLX_MESA_query_renderer" not in (glx.glXQueryExtensionsString(display, screen) or b""):
        return 0
    prototype = CFUNCTYPE(c_int, c_void_p, c_int, c_int, c_int, c_void_p)
    query_integers = prototype(glx.glXGetProcAddressARB(b"glXQueryRendererIntegerMESA"))
    version, accelerated = (c_uint * 3)(), (c_uint * 1)()
    query_integers(display, screen, 0, GLX_RENDERER_VERSION_MESA, version)
    query_integers(display, screen, 0, GLX_RENDERER_ACCELERATED_MESA, accelerated)
    return 0 if accelerated[0] else version[0]


if __name__ == "__main__":
    print(f"version={query_software_mesa_version()}")
