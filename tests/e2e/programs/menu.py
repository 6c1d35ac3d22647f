"""A full-screen menu."""

import curses

CHOICES = ["one", "two", "three"]


def choose(screen):
    chosen = presses = 0
    while True:
        screen.erase()
        screen.addstr(0, 0, f"{curses.COLS} by {curses.LINES}")
        for row, name in enumerate(CHOICES):
            line = f"> {name} after {presses}" if row == chosen else f"  {name}"
            screen.addstr(row + 1, 0, line)
        key = screen.getch()
        if key == ord("\n"):
            return CHOICES[chosen]
        presses += 1
        chosen += {curses.KEY_DOWN: 1, curses.KEY_UP: -1}.get(key, 0)


print("chose", curses.wrapper(choose))
