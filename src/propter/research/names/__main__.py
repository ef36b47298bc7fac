"""Train the name model on the corpus, and replace the shipped file."""

from propter.names.model import MODEL_PATH
from propter.research.names.corpus import Corpus
from propter.research.names.training import train_name_model
from propter.research.names.vocabulary import build_vocabulary

if __name__ == "__main__":
    corpus = Corpus.read()
    train_name_model(corpus, build_vocabulary(corpus)).save(MODEL_PATH)
