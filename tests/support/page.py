"""Using the timeline as a person does."""


def click_row(page, row, share):
    canvas = page.locator("canvas").nth(row)
    canvas.click(position={"x": canvas.bounding_box()["width"] * share, "y": 10})


def status(page):
    return page.locator("#status").text_content()


def highlighted(page):
    return page.locator(".current .text").all_text_contents()
