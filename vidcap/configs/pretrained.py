"""The pretrained models that are used unless another is named."""

DEFAULT_VLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"  # captions with nothing trained
FAST_VLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"  # does so for `--fast`
SIGLIP = "google/siglip2-base-patch16-224"  # checks a caption's words against the frames, and finds moments by sight
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # compares captions, for search and for MTLE
MULTILINGUAL_ENCODER = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"  # compares speech in other languages
)
WHISPER = "openai/whisper-small"  # writes down what is said
DEFAULT_VOICE = "en_US-ljspeech-medium"  # Piper's, for spoken description
OTHER_VOICES = ("en_US-john-medium", "en_GB-cori-high")  # the page offers these too
DEFAULT_BACKBONE = "resnet50.a1_in1k"  # makes the features that models are trained on
DEMO_BACKBONE = "resnet18.a1_in1k"  # a small one, for `demo`
