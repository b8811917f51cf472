import psutil


def mortal(cls, folder, every):
    """A node like `cls` whose worker is killed twice, each time after `every` steps. `folder` gets a file each time."""

    class Mortal(cls):
        steps = 0

        def step(self, message):
            self.steps += 1
            deaths = len(list(folder.glob(f"{cls.__name__} died *")))
            if self.steps == every and deaths < 2:
                (folder / f"{cls.__name__} died {deaths}").touch()
                psutil.Process().kill()
            return super().step(message)

    return Mortal
