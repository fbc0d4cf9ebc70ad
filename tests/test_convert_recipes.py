"""Each publisher's format, on a few rows written in it."""

import gzip
import json

import pytest

from recbole_ext.conversion.api import convert


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


REVIEWS = json_lines(
    {"reviewerID": "A", "asin": "02", "overall": 5.0, "unixReviewTime": 1400000000, "reviewTime": "05 13, 2014"},
    {"reviewerID": "A", "asin": "01", "overall": 1.0, "unixReviewTime": 1400000000},
    {"reviewerID": "B", "asin": "01", "overall": 1.0, "unixReviewTime": 1300000000},
)
REVIEWED = ["B\t01\t1300000000", "A\t02\t1400000000", "A\t01\t1400000000"]

CASES = {
    "amazon-2014": (
        ("reviews.json.gz", REVIEWS),
        (
            "meta.json.gz",
            "{'asin': '02'}\n"
            "{'asin': '01', 'title': \"Kid's soap\", 'categories': [['Beauty', 'Skin Care'], ['Beauty', 'Bath']]}\n",
        ),
        REVIEWED,
        ["01\tSkin_Care Bath\tKid's soap", "02\t\t"],
    ),
    "amazon-2018": (
        ("reviews.json.gz", REVIEWS),
        (
            "meta.json.gz",
            json_lines(
                {"asin": "01", "category": [], "title": '<span class="a-size'},
                {"asin": "01", "category": ["Magazines", "Arts, Music &amp; Photos"], "title": "Later"},
            ),
        ),
        REVIEWED,
        ["01\tArts,_Music_&_Photos\t", "02\t\t"],
    ),
    "amazon-2023": (
        ("Cards.jsonl.gz", json_lines({"user_id": "A", "asin": "c", "parent_asin": "p", "timestamp": 1600000000123})),
        ("meta.jsonl.gz", json_lines({"parent_asin": "p", "title": "Card", "categories": ["Cards", "For Him"]})),
        ["A\tp\t1600000000.123"],
        ["p\tFor_Him\tCard"],
    ),
    "yelp": (
        ("review.json", json_lines({"user_id": "-u", "business_id": "b", "date": "2019-01-01 00:00:09"})),
        (
            "business.json",
            json_lines(
                {"business_id": "c", "name": "Shut", "categories": None},
                {"business_id": "b", "name": "Bar", "categories": "Bars, Arts & Crafts"},
            ),
        ),
        ["-u\tb\t1546300809"],
        ["b\tBars Arts_&_Crafts\tBar"],
    ),
    "kuairec": (
        (
            "small_matrix.csv",
            "user_id,video_id,time,date,timestamp,watch_ratio\n"
            "1,6,,,,3.1\n1,5,2020-07-05 05:27:48.378,20200705.0,1593898068.378,2.0\n1,7,,,1593898099.0,0.7\n",
        ),
        ("item_categories.csv", 'video_id,feat\n5,"[27, 9]"\n'),
        ["1\t5\t1593898068.378", "1\t6\t1593898069.378"],
        ["5\t27 9\t", "6\t\t"],
    ),
    "tenrec": (
        ("QB-article.csv", "user_id,item_id,click,category_second,category_first\n1,9,1,101,\\N\n1,8,1,202,2\n"),
        None,
        ["1\t9\t1", "1\t8\t2"],
        ["8\t2\t", "9\t\t"],
    ),
    "mind": (
        (
            "behaviors.tsv",
            "1\tU1\t11/11/2019 9:05:58 AM\tN2 N1\tN3-1\n2\tU2\t11/11/2019 9:06:00 AM\t\tN3-0\n"
            "3\tU1\t11/12/2019 6:11:30 PM\tN2 N1\tN4-0\n",
        ),
        ("news.tsv", 'N1\tsports\tgolf\t"Fore, he said\t\turl\t[]\t[]\nN2\tnews\tus\tVote\t\turl\t[]\t[]\n'),
        ["U1\tN2\t1", "U1\tN1\t2"],
        ['N1\tsports\t"""Fore, he said"', "N2\tnews\tVote"],
    ),
    "movielens": (
        ("ratings.csv", "userId,movieId,rating,timestamp\n1,1,4.0,964982703\n1,2,4.0,964981247\n"),
        ("movies.csv", 'movieId,title,genres\n1,"Fog, The",Drama|Sci-Fi\n2,Rain,(no genres listed)\n'),
        ["1\t2\t964981247", "1\t1\t964982703"],
        ["1\tDrama Sci-Fi\tFog, The", "2\t\tRain"],
    ),
    "MovieLens": (
        ("ratings.dat", "1::7::5::978300760\n"),
        ("movies.dat", "7::Café: Noir (1995)::Children's|Comedy\n"),
        ["1\t7\t978300760"],
        ["7\tChildren's Comedy\tCafé: Noir (1995)"],
    ),
}


def save(folder, name, text):
    content = text.encode("latin-1" if name.endswith(".dat") else "utf-8")
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder / name


@pytest.mark.parametrize("name", CASES)
def test_recipe(tmp_path, name):
    events, items, interactions, described = CASES[name]
    items_file = items and save(tmp_path, *items)
    convert(save(tmp_path, *events), name="d", data_path=tmp_path, format=name, items_file=items_file)
    assert (tmp_path / "d/d.inter").read_text("utf-8").splitlines() == [
        "user_id:token\titem_id:token\ttimestamp:float",
        *interactions,
    ]
    assert (tmp_path / "d/d.item").read_text("utf-8").splitlines() == [
        "item_id:token\tcategories:token_seq\ttitle:token",
        *described,
    ]


@pytest.mark.parametrize(("where", "kept"), [("watch_ratio>0", 3), ("user_id=1", 2)])
def test_a_condition_replaces_the_recipes_only_on_the_same_column(tmp_path, where, kept):
    events = save(tmp_path, *CASES["kuairec"][0])
    assert convert(events, name="d", data_path=tmp_path, format="kuairec", where=where).interactions == kept
