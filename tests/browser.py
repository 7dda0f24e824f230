"""Looking at pages in Chromium."""

import json

PHONE = {"width": 360, "height": 740}


def fits_the_screen(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def read_plot(figure):
    return json.loads(figure.get_attribute("data-plot"))


def count_drawn_pixels(canvas):
    """Those in the blue of a value's line. A plot in a frame is drawn only once that has its size."""
    return canvas.evaluate(
        """async (canvas) => {
            const nextFrame = () => new Promise((resolve) => setTimeout(resolve, 20));
            for (let tries = 0; tries < 500 && !(canvas.width && canvas.height); tries++) await nextFrame();
            await nextFrame();
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return data.filter((red, index) => index % 4 === 0 && data[index + 2] > red + 100).length;
        }"""
    )
