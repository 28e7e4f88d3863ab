"""Writes sales.db beside this file: a year of made-up orders, the same on every run."""

import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

FILE = Path(__file__).with_name("sales.db")
TABLES = """
    DROP TABLE IF EXISTS orders;
    DROP TABLE IF EXISTS products;
    CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, category TEXT, price_usd REAL);
    CREATE TABLE orders (
        id INTEGER PRIMARY KEY, day DATE, product_id INTEGER REFERENCES products(id), units INTEGER
    );
"""
PRODUCTS = [
    (1, "Folding table", "Garden", 89.0),
    (2, "Watering can", "Garden", 18.5),
    (3, "Reading lamp", "Lighting", 64.0),
    (4, "String lights", "Lighting", 22.0),
    (5, "Cast-iron pan", "Kitchen", 45.0),
    (6, "Bread knife", "Kitchen", 29.0),
]
BUSY_MONTHS = {"Garden": (4, 5, 6, 7), "Lighting": (10, 11, 12), "Kitchen": ()}


def orders():
    chance = random.Random(1)
    for day in (date(2025, 1, 1) + timedelta(days) for days in range(365)):
        for id, _, category, _ in PRODUCTS:
            for _ in range(chance.randint(0, 6 if day.month in BUSY_MONTHS[category] else 2)):
                yield day.isoformat(), id, chance.randint(1, 3)


with closing(sqlite3.connect(FILE)) as db, db:
    db.executescript(TABLES)
    db.executemany("INSERT INTO products VALUES (?, ?, ?, ?)", PRODUCTS)
    added = db.executemany("INSERT INTO orders VALUES (NULL, ?, ?, ?)", orders())
    print(f"Wrote {added.rowcount:,} orders to {FILE}")
