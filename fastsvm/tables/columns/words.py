"""Text as bags of words: splitting cells into words, learning a vocabulary from some rows, and tf-idf weights.

Stored models depend on how text is split, so a change to that is a change of the model file's format.
"""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastsvm.arrays import Array, csr
from fastsvm.limits import MAX_WORDS
from fastsvm.preprocess.encoding import Column
from fastsvm.preprocess.tfidf import damp_counts, inverse_frequencies, to_unit_length
from fastsvm.tables import arrow
from fastsvm.tables.columns.cells import Cells
from fastsvm.tables.columns.notation import MISSING_TEXT

# Scripts that put no space between words, or whose words take many endings (Korean), and symbols such as emoji.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\x{30fc}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}"
# What changes how a word looks, and not which it is: variation selectors, soft hyphens, joiners and direction marks.
INVISIBLE = (
    r"\x{fe00}-\x{fe0f}\x{e0100}-\x{e01ef}\x{180b}-\x{180d}\x{ad}\x{34f}\x{2060}\x{feff}"
    r"\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}"
)


@dataclass(frozen=True, eq=False)
class Bags:
    """Row i holds words[j] counts[i, j] times. The words are distinct, in no order."""

    counts: Any  # CSR
    words: pa.Array

    def take(self, rows: Array | slice) -> "Bags":
        return Bags(self.counts[rows], self.words)


def read_bags(cells: Cells) -> Bags:
    """A missing cell has no words.

    Only the split at spaces sees the whole text. The slower steps work on the distinct pieces, which are far fewer.
    The piece "USB-C电池" has the runs "usb", "c" and "电池", and the last of these has the words "电", "池" and "电池".
    """
    is_missing = arrow.to_numpy(pc.is_in(cells.trimmed, arrow.texts([*MISSING_TEXT, *cells.notation.missing])))
    pieces = _split_at_spaces(arrow.only(cells.trimmed, ~is_missing))
    is_ascii = pc.all(pc.string_is_ascii(pieces.words)).as_py() is not False
    if is_ascii:  # the same result, without compiling Unicode's classes, which takes milliseconds
        words = _split_at_spaces(pc.replace_substring_regex(pc.ascii_lower(pieces.words), "[^a-z0-9]+", " "))
        return Bags(pieces.counts @ words.counts, words.words)
    runs = _split_at_spaces(_spaced_out(pieces.words))
    words = _split_unspaced(runs.words)
    return Bags(pieces.counts @ (runs.counts @ words.counts), words.words)


def learn_words(name: str, bags: Bags, weights: Array | None) -> Column:
    """The words of these rows in the order of their code points, each with its idf."""
    counts = bags.counts
    if weights is None or not weights.any():
        weights = np.ones(counts.shape[0])
    frequencies = np.bincount(counts.indices, weights.repeat(np.diff(counts.indptr)), len(bags.words))
    used = np.flatnonzero(frequencies)
    if used.size == 0:  # a fold without text still needs a feature, which is 0 in all of its rows
        used = np.arange(1)
    used = used[arrow.to_numpy(pc.sort_indices(bags.words.take(arrow.from_numpy(used))))]
    if used.size > MAX_WORDS:
        used = used[np.sort(np.argsort(-frequencies[used], kind="stable")[:MAX_WORDS])]
    words = bags.words.take(arrow.from_numpy(used)).to_pylist()
    idf = inverse_frequencies(frequencies[used], weights.sum())
    return Column(name, words=tuple(words), idf=tuple(idf.tolist()))


def weigh_words(column: Column, bags: Bags) -> Any:
    """A CSR row of length 1 for each text, or an empty one where it has none of the column's words."""
    places = column.word_places
    features = np.array([places.get(word, -1) for word in bags.words.to_pylist()], np.int32)[bags.counts.indices]
    is_known = features >= 0
    starts = np.append(0, is_known.cumsum())[bags.counts.indptr]
    features = features[is_known]
    values = damp_counts(bags.counts.data[is_known]) * column.idf_array[features]
    return to_unit_length(csr((values, features, starts), (len(starts) - 1, column.width)))


def _bags(parts: pa.Array, owners: Array, count: int) -> Bags:
    """`owners` has the row of each part, and rises."""
    from scipy.sparse import csr_array

    encoded = parts.dictionary_encode()
    starts = np.append(0, np.bincount(owners, minlength=count).cumsum())
    entries = np.ones(len(parts)), arrow.to_numpy(encoded.indices), starts
    return Bags(csr_array(entries, shape=(count, len(encoded.dictionary))), encoded.dictionary)


def _split_at_spaces(texts: pa.Array) -> Bags:
    """A part that occurs twice in a row has two entries, which a product of matrices adds up."""
    lists = pc.ascii_split_whitespace(texts)
    parts = lists.flatten()
    owners = arrow.to_numpy(pc.list_parent_indices(lists))
    is_filled = arrow.to_numpy(pc.binary_length(parts)) > 0
    if not is_filled.all():
        parts = parts.filter(arrow.from_numpy(is_filled))
        owners = owners[is_filled]
    return _bags(parts, owners, len(texts))


def _spaced_out(pieces: pa.Array) -> pa.Array:
    """In one form and case, with a space for all but letters, accents and digits, and around each unspaced run."""
    visible = pc.replace_substring_regex(pieces, f"[{INVISIBLE}]+", "")
    folded = arrow.texts(unicodedata.normalize("NFKC", piece).casefold() for piece in visible.to_pylist())
    cleaned = pc.replace_substring_regex(folded, r"[^\pL\p{Mn}\p{Mc}\pN\p{So}]+", " ")
    return pc.replace_substring_regex(cleaned, f"[{UNSPACED}]+", r" \0 ")


def _split_unspaced(runs: pa.Array) -> Bags:
    """An unspaced run gives each of its characters and each pair of neighbours. Any other is one word."""
    is_unspaced = arrow.to_numpy(pc.match_substring_regex(runs, f"^[{UNSPACED}]"))
    unspaced = runs.filter(arrow.from_numpy(is_unspaced))
    characters = arrow.characters("".join(unspaced.to_pylist()))
    owners = np.flatnonzero(is_unspaced).repeat(arrow.to_numpy(pc.utf8_length(unspaced)))
    is_pair = owners[:-1] == owners[1:]
    pairs = pc.binary_join_element_wise(characters[:-1], characters[1:], arrow.text(""))
    parts = [runs.filter(arrow.from_numpy(~is_unspaced)), characters, pairs.filter(arrow.from_numpy(is_pair))]
    owners = np.concatenate([np.flatnonzero(~is_unspaced), owners, owners[1:][is_pair]])
    order = owners.argsort(kind="stable")
    return _bags(pa.concat_arrays(parts).take(arrow.from_numpy(order)), owners[order], len(runs))
