"""The rules that work on whole batches, each against a plain statement of it."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from rs_caption.model import read_card
from rs_caption.model.backend import Arrays, Perception
from rs_caption.model.beliefs import Beliefs
from rs_caption.model.card import Learnt
from rs_caption.model.planning import CANDIDATES, MOST_NAMED, WORTH_OFFERING, make_briefs
from rs_caption.model.vocabulary import STOP
from rs_caption.model.voices import LEARNT_VOICE, Voice
from rs_caption.model.word_tables import WordTables

CARD = read_card()
LEXICON, VOCABULARY = CARD.lexicon, CARD.vocabulary()


def members(flags):
    return set(np.flatnonzero(flags).tolist())


def briefs_for(card, present, resolutions, count=3):
    voices = np.full((len(present), len(Voice)), 0.25, np.float32)
    beliefs = Beliefs(card, Perception(present, present**2, voices, None, []), resolutions)
    return beliefs, make_briefs(card, beliefs, resolutions, [False] * len(present), count)


def test_word_numbers_name_what_the_text_names():
    random = np.random.default_rng(0)
    phrases = [phrase for phrase in LEXICON.owners if set(phrase.split()) <= set(CARD.words)]
    pieces = [*phrases, *[phrase for phrase in phrases if " " in phrase] * 5, "and"]
    sentences = [" ".join(random.choice(pieces, 5)).split() for _ in range(500)]
    numbers = [[VOCABULARY.index[word] for word in words] + [STOP] * (11 - len(words)) for words in sentences]
    for words, counts in zip(sentences, VOCABULARY.mentions(np.array(numbers)), strict=True):
        named = sorted(attribute for attribute, _ in LEXICON.mentions(" ".join(words)))
        assert np.arange(len(LEXICON)).repeat(counts).tolist() == named


def test_only_a_trigrams_last_word_is_heard_of():
    trigrams = VOCABULARY.trigrams.astype(np.int64)
    contexts = np.vstack([trigrams[::997, :3], [0, 1, 1], [9, 0, 0]])
    for context, unheard in zip(
        contexts, WordTables(VOCABULARY, Arrays()).unheard_of(*contexts.T), strict=True
    ):
        assert members(~unheard) == set(trigrams[(trigrams[:, :3] == context).all(1), 3].tolist())


@pytest.mark.parametrize("sparseness", [1, 20, 400])
def test_the_plans_are_the_worthiest_sound_ones(sparseness):
    present = np.random.default_rng(sparseness).random((12, len(LEXICON)), np.float32) ** sparseness
    beliefs, briefs = briefs_for(CARD, present, [0.5, 10.0] * 6)
    for chip, ranked in enumerate(beliefs.ranked.tolist()):
        likely = [a for a in ranked if beliefs.present[chip, a] >= WORTH_OFFERING][:CANDIDATES] or ranked[:1]
        plans = [set(plan) for size in range(1, MOST_NAMED + 1) for plan in combinations(likely, size)]
        plans = [plan for plan in plans if LEXICON.most_specific(plan) == plan]
        named = np.array([np.isin(np.arange(len(LEXICON)), list(plan)) for plan in plans])
        best = [plans[place] for place in np.argsort(-beliefs.judge(named)[1][chip], kind="stable")[:3]]
        given = briefs.given[chip]
        assert list(map(members, briefs.plans[chip, given])) == best
        assert list(map(members, briefs.allowed[chip, given])) == list(map(LEXICON.with_parents, best))


@pytest.mark.parametrize("planned", [True, False])
def test_a_learnt_attribute_is_named_in_the_learnt_voice(planned):
    card = replace(CARD, learnt=Learnt(2, 0), decoding=replace(CARD.decoding, planned=planned))
    present = np.zeros((2, len(LEXICON)), np.float32)
    present[0, -1], present[1, 0] = 0.9, 0.9
    _, briefs = briefs_for(card, present, [None, None])
    assert briefs.voices[:, 0].tolist() == [LEARNT_VOICE, Voice.RSICD if planned else Voice.MAP]
    assert list(map(members, briefs.plans[:, 0])) == [{len(LEXICON) - 1}, set()]
