"""Text as bags of words: splitting cells into words, learning a vocabulary from some rows, and tf-idf weights.

Stored models depend on how text is split, so a change to that is a change of the model file's format.
"""

import re
import unicodedata
from dataclasses import dataclass
from itertools import repeat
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
# A table for bytes, which does to ASCII what `_spaced_out` does to any text, many times sooner.
_SPACED_OUT_ASCII = re.sub(rb"[^a-z0-9\x80-\xff]", b" ", bytes(range(256)).lower())


@dataclass(frozen=True, eq=False)
class Bags:
    """Row i holds words[j] counts[i, j] times. The words are distinct."""

    counts: Any  # CSR
    words: pa.Array

    def take(self, rows: Array | slice) -> "Bags":
        return Bags(self.counts[rows], self.words)


def read_bags(cells: Cells) -> Bags:
    """The words are in the order of their code points, as are each row's entries. A missing cell has no words.

    Outside ASCII, only the split at spaces sees the whole text. The slower steps work on the distinct pieces, which are
    far fewer. The piece "USB-C电池" has the runs "usb", "c" and "电池", and the last gives "电", "池" and "电池".
    """
    is_missing = arrow.to_numpy(pc.is_in(cells.trimmed, arrow.texts([*MISSING_TEXT, *cells.notation.missing])))
    texts = arrow.only(cells.trimmed, ~is_missing)
    is_ascii = pc.string_is_ascii(texts)
    as_ascii = arrow.translated(texts, _SPACED_OUT_ASCII)
    if is_ascii.false_count == 0:
        return _in_order(_split_at_spaces(as_ascii))
    pieces = _split_at_spaces(pc.if_else(is_ascii, as_ascii, texts))
    runs = _split_at_spaces(_spaced_out(pieces.words))
    words = _split_unspaced(runs.words)
    return _in_order(Bags(pieces.counts @ (runs.counts @ words.counts), words.words))


def learn_words(name: str, bags: Bags, weights: Array | None) -> Column:
    """The words of these rows, in order, each with its idf."""
    counts = bags.counts
    if weights is None or not weights.any():
        weights = np.ones(counts.shape[0])
    frequencies = np.bincount(counts.indices, weights.repeat(np.diff(counts.indptr)), len(bags.words))
    used = np.flatnonzero(frequencies)
    if used.size == 0:  # a fold without text still needs a feature, which is 0 in all of its rows
        used = np.arange(1)
    if used.size > MAX_WORDS:
        used = used[np.sort(np.argsort(-frequencies[used], kind="stable")[:MAX_WORDS])]
    words = bags.words.take(arrow.from_numpy(used)).to_pylist()
    idf = inverse_frequencies(frequencies[used], weights.sum())
    return Column(name, words=tuple(words), idf=tuple(idf.tolist()))


def weigh_words(column: Column, bags: Bags) -> Any:
    """A CSR row of length 1 for each text, or an empty one where it has none of the column's words."""
    words = bags.words.to_pylist()
    places = np.fromiter(map(column.word_places.get, words, repeat(-1)), np.int32, len(words))
    known = np.flatnonzero(places >= 0)
    counts = bags.counts if known.size == places.size else bags.counts[:, known]
    features = places[known][counts.indices]
    values = damp_counts(counts.data.astype(np.float64))
    values *= column.idf_array[features]
    return to_unit_length(csr((values, features, counts.indptr.copy()), (counts.shape[0], column.width)))


def _in_order(bags: Bags) -> Bags:
    """With the words sorted, and one entry for each word of a row. Then no fold has to sort its rows again."""
    order = pc.sort_indices(bags.words)
    counts = bags.counts
    ranks = np.empty(len(order), counts.indices.dtype)
    ranks[arrow.to_numpy(order)] = np.arange(len(order))
    counts = type(counts)((counts.data, ranks[counts.indices], counts.indptr), shape=counts.shape)
    counts.sum_duplicates()
    return Bags(counts, bags.words.take(order))


def _bags(parts: pa.Array, sizes: Array) -> Bags:
    """The parts come row by row, `sizes` of them to each. One that occurs twice in a row has two entries."""
    from scipy.sparse import csr_array, get_index_dtype

    encoded = parts.dictionary_encode()
    starts = np.append(0, sizes.cumsum()).astype(get_index_dtype(maxval=len(parts)))
    entries = np.ones(len(parts), np.int32), arrow.to_numpy(encoded.indices), starts
    return Bags(csr_array(entries, shape=(sizes.size, len(encoded.dictionary))), encoded.dictionary)


def _split_at_spaces(texts: pa.Array) -> Bags:
    trimmed = pc.ascii_trim_whitespace(texts)  # or else Arrow would find an empty part at either end
    lists = pc.ascii_split_whitespace(arrow.only(trimmed, arrow.to_numpy(pc.binary_length(trimmed)) > 0))
    return _bags(lists.flatten(), arrow.to_numpy(pc.list_value_length(lists)))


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
    return _bags(pa.concat_arrays(parts).take(arrow.from_numpy(order)), np.bincount(owners, minlength=len(runs)))
