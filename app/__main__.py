"""The `lostreply` command. It imports nothing until it is ready for Ctrl-C."""


def main() -> None:
    try:
        import gc

        gc.disable()  # Imports make no garbage, and searching for it takes a tenth of the start.
        from lostreply import cli

        cli.main()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
