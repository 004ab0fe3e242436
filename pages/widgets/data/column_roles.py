"""Show how files would be read, and take the user's corrections and answers."""

from dataclasses import replace

import pandas as pd
import streamlit as st

from ckd_core.ingest.proposal import Answers, CodeQuestion, KeptAnswers, Proposal, spelt_out
from pages.widgets.text import plain, table


def questions(proposal: Proposal, state: str) -> None:
    """`state` is the key under which the user's `Answers` are kept; a change here updates them."""
    for question in proposal.questions:
        if isinstance(question, CodeQuestion):
            _meanings(question, state)
            continue
        key = f"{state}:question:{question.key}"
        st.session_state[key] = question.answer
        st.radio(
            plain(question.text),
            list(question.options),
            format_func={option: plain(label) for option, label in question.options.items()}.__getitem__,
            horizontal=True,
            key=key,
            on_change=_set,
            args=(state, "choices", question.key, key),
        )


def _meanings(question: CodeQuestion, state: str) -> None:
    """One select for each code. The answer holds those chosen so far, and settles the question once it has all."""
    keys = {code: f"{state}:question:{question.key}:{code}" for code in question.codes}

    def choose() -> None:
        answers: Answers = st.session_state[state]
        chosen = {code: st.session_state[key] for code, key in keys.items() if st.session_state[key]}
        choices = {key: choice for key, choice in answers.choices.items() if key != question.key}
        st.session_state[state] = replace(
            answers, choices=choices | ({question.key: spelt_out(chosen)} if chosen else {})
        )

    if keys:
        st.markdown(plain(f'What does each code in column "{question.header}" mean?'))
    with st.container(horizontal=True):
        for code, key in keys.items():
            st.session_state[key] = question.codes[code]
            st.selectbox(
                f'"{plain(code)}" means',
                list(question.meanings),
                None,
                question.meanings.__getitem__,
                key=key,
                on_change=choose,
                placeholder="Choose",
                width=190,
            )


def offers(offered: dict[str, KeptAnswers], state: str) -> None:
    """Other datasets' answers for the same headers. None is used until it is picked."""
    key = f"{state}:offer"

    def borrow() -> None:
        st.session_state[state] = replace(st.session_state[state], kept=offered.get(st.session_state[key], {}))

    if offered:
        borrowed = st.session_state[state].kept
        if offered.get(st.session_state.get(key, "")) != borrowed:
            st.session_state[key] = next((name for name in offered if offered[name] == borrowed), None)
        st.pills(
            "From the same source as another dataset? Use its answers",
            list(offered),
            format_func=plain,
            key=key,
            on_change=borrow,
        )


def outcome_name(proposal: Proposal, state: str) -> None:
    key = f"{state}:outcome"

    def rename() -> None:
        st.session_state[state] = replace(st.session_state[state], outcome=st.session_state[key].strip() or None)

    if name := proposal.outcome or st.session_state[state].outcome:
        st.session_state[key] = name
        st.text_input(
            "The outcome's name",
            key=key,
            on_change=rename,
            width=260,
            help="As it reads in a sentence. KFRE is compared only with kidney failure.",
        )


def roles(proposal: Proposal, state: str) -> None:
    st.header("How each column will be read")
    held = {column.header: column.role for column in proposal.columns}
    with st.container(horizontal=True):
        header = st.selectbox(
            "Correct a column",
            list(held),
            None,
            placeholder="Choose a column",
            width=260,
            key=f"{state}:header",
        )
        if header is not None:
            key = f"{state}:role"
            st.session_state[key] = held[header]
            st.selectbox(
                "Read it as",
                list(proposal.roles),
                format_func=proposal.roles.__getitem__,
                key=key,
                on_change=_set,
                args=(state, "roles", header, key),
                width=360,
            )
    table(
        pd.DataFrame(
            {
                "Column": column.header,
                "Read as": proposal.roles[column.role],
                "Examples": ", ".join(map(_shortened, column.examples)),
                "Note": column.note,
            }
            for column in proposal.columns
        )
    )


def _shortened(example: str) -> str:
    """A cut must show, or it looks like a misreading."""
    return example if len(example) <= 16 else f"{example[:14]}…"


def _set(state: str, part: str, name: str, widget: str) -> None:
    answers: Answers = st.session_state[state]
    st.session_state[state] = replace(answers, **{part: getattr(answers, part) | {name: st.session_state[widget]}})
