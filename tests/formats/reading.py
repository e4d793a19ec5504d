from datetime import datetime

from tracker.model.times import to_ms


def ms(text):
    """An ISO time, in UTC unless it has an offset."""
    moment = datetime.fromisoformat(text)
    return to_ms(moment if moment.tzinfo else datetime.fromisoformat(f"{moment.isoformat()}Z"))
