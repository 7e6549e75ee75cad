"""What is known of a model without loading it. Needs neither torch nor transformers."""

from pathlib import Path

from huggingface_hub import snapshot_download, try_to_load_from_cache
from huggingface_hub.utils import disable_progress_bars, validate_repo_id


def is_hub_id(name: str) -> bool:
    try:
        validate_repo_id(name)
    except ValueError:
        return False
    return "/" in name


def weight_files(name: str) -> list[Path]:
    """Those of a folder, or those of a hub id that are downloaded already, in a folder named for their commit."""
    local = Path(name, "config.json")
    config = str(local) if local.is_file() else try_to_load_from_cache(name, "config.json")
    return sorted(Path(config).parent.glob("*.safetensors")) if isinstance(config, str) else []


def download_size(name: str) -> int | None:
    """In bytes. None if the hub does not say; loading the model will tell why."""
    disable_progress_bars()  # even a dry run draws one
    try:
        return sum(
            file.file_size or 0 for file in snapshot_download(name, allow_patterns="*.safetensors", dry_run=True)
        )
    except Exception:  # the hub client and its HTTP library each raise their own kinds
        return None
