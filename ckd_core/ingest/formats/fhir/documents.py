def load_documents(documents, ledger, most_rows):
    return []
