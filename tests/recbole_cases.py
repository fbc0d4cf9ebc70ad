"""Small dataset folders and YAML files, with the keys, types and omissions that RecBole allows."""

import random
from pathlib import Path

import yaml

from recbole_ext.settings.model_entries import known_models

MODELS = [name for name, entry in known_models().items() if entry.origin == "recbole" and not entry.needs.refusal]
N_USERS, N_ITEMS = 14, 30
SMALL = {"embedding_size": 8, "hidden_size": 8, "inner_size": 8, "mlp_hidden_size": [8], "reranker_CAN_NUM": 5}
SMALL |= {"dims_dnn": [8], "in_dims": [8], "encoder_hidden_size": [8], "rank": 4, "k": 5, "block_num": 1}
SMALL |= {"cnn_channels": [1, 2], "cnn_kernels": [2], "cnn_strides": [2], "nh": 2, "nv": 2}
SPLITS = [{"LS": mode} for mode in ("valid_and_test", "valid_only", "test_only")] + [{"TS": [0.8, 0.1, 0.1]}]
SPLITS += [{"RS": ratios} for ratios in ([0.8, 0.1, 0.1], [8, 1, 1], [0.8, 0, 0.2], [0.9, 0.1, 0])]
# Each is given now and then, with one of its values.
OPTIONAL = {
    "gpu_id": [0, "0", "0,1", -1, "", None, "cuda:0", [0]],
    "use_gpu": [True, False],
    "state": ["INFO", "info", "ERROR", None],
    "seed": [0, 42],
    "reproducibility": [True, False],
    "shuffle": [True, False],
    "learner": ["adam", "Adam", "adamW", "sgd", "adagrad", "rmsprop", "lion"],
    "learning_rate": [0.01, 1e-5, 0],
    "weight_decay": [0, 1e-6],
    "train_batch_size": [7, 64, 4096],
    "eval_batch_size": [1, 64, 409600000],
    "eval_step": [0, 1, 5],
    "stopping_step": [0, 10, -1],
    "clip_grad_norm": [None, False, {}, {"max_norm": 5}, {"max_norm": 1.0, "norm_type": float("inf"), "foreach": None}],
    "enable_amp": [False],
    "enable_scaler": [True, False],
    "loss_decimal_place": [None, 2],
    "metric_decimal_place": [4, 6],
    "valid_metric_bigger": [True],
    "checkpoint_dir": ["saved"],
    "repeatable": [True],
    "user_inter_num_interval": [None, "[0,inf)", "[4, inf)", "(3,Inf]", [1, 100], "[0,6);[7,inf)"],
    "item_inter_num_interval": [None, "[0,inf)", "[2,+inf)"],
    "rm_dup_inter": [None, "first", "last", False],
    "filter_inter_by_user_or_item": [True, False],
    "normalize_all": [None, True, False],
    "RATING_FIELD": [None, "rating"],
    "LABEL_FIELD": ["label", "click"],
    "NEG_PREFIX": ["neg_", "not_"],
    "ITEM_LIST_LENGTH_FIELD": ["item_length", "length"],
    "POSITION_FIELD": ["position_id"],
    "ENTITY_ID_FIELD": ["entity_id", None],
    "kg_reverse_r": [True],
    "entity_kg_num_interval": [None, "[5,inf)"],
    "seq_len": [None, {"class": 1}],
    "unused_col": [None, {"inter": ["rating"]}, {"inter": ["timestamp"]}],
    "neg_sampling": [None, {"uniform": 1}],
    "min_user_inter_num": [5],
    "lowest_val": [{"rating": 3}],
    "eval_setting": ["TO_LS,full"],
    "device": ["cuda"],
    "batch_size": [256],
    "num_workers": [4],
    "eval_neg_sample_args": [{"sample_num": 100}],
    "reg_weight_of_mine": [[0.1, "x"]],
    "budget": [1000],
}


class Case:
    """Writes `dataset/d/` and `mine.yaml` into the working folder."""

    def __init__(self, seed, models=MODELS):
        self.rng = rng = random.Random(seed)
        self.model = models[seed % len(models)]
        self.sequential = "sequential" in known_models()[self.model].module
        self.user, self.item, self.time = rng.choice(
            [("user_id", "item_id", "timestamp")] * 3 + [("session_id", "track id", "ts")]
        )
        self.separator, self.newline = rng.choice(["\t", "\t", "\t", ",", ";", "::"]), rng.choice(["\n", "\n", "\r\n"])
        self.encoding = rng.choice(["utf-8"] * 4 + ["latin-1", "utf-16"])
        self.settings = SMALL | {"epochs": rng.choice([1] * 9 + [0]), "MAX_ITEM_LIST_LENGTH": rng.choice([5, 8])}
        self.settings |= {"USER_ID_FIELD": self.user, "ITEM_ID_FIELD": self.item, "TIME_FIELD": self.time}
        self.settings |= {"field_separator": self.separator, "encoding": self.encoding, "show_progress": False}
        self.settings |= {key: rng.choice(values) for key, values in OPTIONAL.items() if self.now(0.15)}
        self.loaded = {"inter": [self.user, self.item]}
        self.counts_agree = True  # whether RecBole keeps the same interactions
        self.all_readable = True
        Path("dataset/d").mkdir(parents=True)
        self._events()
        self._features()
        self._training()
        self._evaluation()
        self.settings["load_col"] = rng.choice(
            [self.loaded] * 4 + [self.loaded | {"inter": "*"}] + [None] * self.all_readable
        )
        text = yaml.dump(self.settings, sort_keys=False, default_flow_style=rng.choice([None, False]))
        Path("mine.yaml").write_text("epochs: 300\n" * self.now(0.1) + text, encoding="utf-8")

    def now(self, chance):
        return self.rng.random() < chance

    def write(self, suffix, header, rows, encoding=None):
        lines = [self.separator.join(map(str, row)) for row in (header, *rows)]
        if len(lines) > 1 and self.now(0.1):
            lines[-1] += f"{self.separator}7"
        text = self.newline.join(lines) + self.newline * self.rng.choice([1, 1, 2, len(lines) == 1])
        Path(f"dataset/d/d.{suffix}").write_bytes(text.encode(encoding or self.encoding))

    def _events(self):
        rng, start = self.rng, self.rng.choice([0, 1_600_000_000, 1_600_000_000_000])
        times = rng.choice(["exact"] * 8 + ["equal", "token", "gap", "dates"] + ["none"] * 2 * (not self.sequential))
        self.counts_agree &= times != "gap"
        rows = []
        for user in range(N_USERS):
            for step in range(rng.choice([1, 2, 3, 6, 7, 8, 9, 12])):
                time = start + 10**6 * step + user
                time = {"equal": 1, "dates": f"2020-01-{step + 1:02}"}.get(times, time)
                time = "" if times == "gap" and step == 4 else time
                note = rng.choice(["fine", "", 'a "good" one', '"two\nlines"' if len(self.separator) == 1 else "é"])
                rows.append([user, f"i{rng.randrange(N_ITEMS)}", rng.choice([1, 3, 4.5, 5, 5, ""]), note, time])
        kind = "token" if times in ("token", "dates") else "float"
        header = [f"{self.user}:token", f"{self.item}:token", "rating:float", "note:token", f"{self.time}:{kind}"]
        kept = [0, 1] + [2] * self.now(0.6) + [3] * self.now(0.2) + [4] * (times != "none")
        self.loaded["inter"] += ["rating"] * self.now(0.6) + [self.time] * (
            self.sequential or (4 in kept and self.now(0.6))
        )
        if 2 in kept and "rating" in self.loaded["inter"]:
            numeric = {"val_interval": rng.choice([{"rating": "[3,inf)"}, {"rating": [2, 5]}])}
            numeric |= {"threshold": {"rating": 4}, "normalize_field": ["rating"], "numerical_features": ["rating"]}
            self.settings |= dict([rng.choice(list(numeric.items()))] * self.now(0.4))
        if self.now(0.3):
            self._presplit(header, rows, kept)
        else:
            rng.shuffle(kept)
            rng.shuffle(rows if self.now(0.5) else [])
            self.write("inter", [header[each] for each in kept], [[row[each] for each in kept] for row in rows])

    def _presplit(self, header, rows, kept):
        parts = {"train": [], "valid": [], "test": []}
        for user in range(N_USERS):
            own = [row for row in rows if row[0] == user]
            for step, row in list(enumerate(own))[self.sequential :]:
                name = {1: "test", 2: "valid"}.get(len(own) - step, "train") if step > 1 else "train"
                history = [" ".join(each[1] for each in own[:step][-5:])] * self.sequential
                parts[name].append([row[each] for each in kept] + history)
        names = self.rng.choice([("train", "valid", "test")] * 3 + [("train", "test"), ("train", "test", "test")])
        names = self.rng.choice([names] * 9 + [("train", "train", "test")])
        self.counts_agree &= names[1] != "train"
        parts["valid"] = self.rng.choice([parts["valid"]] * 5 + [parts["test"], []])
        lists = [f"{self.item}_list"] * self.sequential
        for name in parts:
            self.write(
                f"{name}.inter", [header[each] for each in kept] + [f"{n}:token_seq" for n in lists], parts[name]
            )
        self.loaded["inter"] += lists
        self.settings |= {"benchmark_filename": list(names), "alias_of_item_id": lists or None}

    def _features(self):
        rng, needed = self.rng, "selected_features" in known_models()[self.model].defaults() or "DI" in self.model
        header = [f"{self.item}:token", "title:token", "class:token_seq", "price:float"]
        rows = [[f"i{n}", f"Café {n}", rng.choice(["a", "a b", "c"]), rng.choice([1, 2.5])] for n in range(N_ITEMS + 3)]
        rows += rows[:1]
        if needed or self.now(0.3):
            self.write("item", header, rows)
            self.loaded["item"] = [self.item, "class"] + ["price"] * self.now(0.3) + ["brand"] * self.now(0.2)
        elif self.now(0.6):
            fault = rng.choice(["none", "id", "quote", "encoding", "header"])
            self.all_readable = fault == "none"
            header[0] = {"id": "band_id:token", "header": "id"}.get(fault, header[0])
            rows[2][1] = '"open' if fault == "quote" else rows[2][1]
            self.write("item", header, rows, "cp1252" if fault == "encoding" else None)
        if needed or self.now(0.2):
            self.write("user", [f"{self.user}:token", "age:token"], [[n, n % 3] for n in range(N_USERS)])
            self.loaded["user"] = [self.user, "age"]
        elif self.now(0.2):
            self.write("user", ["no", "header"], [])
            self.all_readable = False
        if self.now(0.1):
            self.loaded |= {rng.choice(["kg", "link", "social", "item_emb"]): ["head_id"]}
        if self.now(0.1):
            self.write("emb", ["iid:token", "vector:float_seq"], [[f"i{n}", "1 2"] for n in range(N_ITEMS)])
            self.loaded["emb"] = ["iid", "vector"]
            aliases = [*(self.settings.get("alias_of_item_id") or ()), "iid"]
            self.settings |= {"additional_feat_suffix": "emb", "preload_weight": {"iid": "vector"}}
            self.settings["alias_of_item_id"] = aliases

    def _training(self):
        loss = known_models()[self.model].defaults().get("loss_type")
        if self.sequential and loss == "CE" and self.now(0.8):
            self.settings["train_neg_sample_args"] = None
        else:
            self.settings |= {"loss_type": "BPR"} if self.sequential and loss else {}
            options = [
                {},
                {"sample_num": 2},
                {"distribution": "popularity", "alpha": 0.75},
                {"strategy": "by", "by": 1},
            ]
            options += [{"dynamic": True, "candidate_num": 3}]
            self.settings |= {"train_neg_sample_args": self.rng.choice(options)} if self.now(0.4) else {}
        if not self.sequential and self.now(0.1):
            self.settings[self.rng.choice(["MAX_ITEM_LIST_LENGTH", "LIST_SUFFIX"])] = None

    def _evaluation(self):
        rng = self.rng
        modes = ["full", "uni5", "pop3", {"valid": "uni4", "test": "full"}, {"test": "uni3"}]
        choices = {"split": SPLITS, "mode": modes, "group_by": ["user", "user", None, "none"]}
        choices |= {"order": ["TO", "RO"], "leave_one_num": [2]}
        eval_args = {key: rng.choice(values) for key, values in choices.items() if self.now(0.5)}
        eval_args |= {"group_by": self.user} if "LS" in eval_args.get("split", {}) and self.now(0.3) else {}
        if self.time not in self.loaded["inter"]:
            eval_args = {key: value for key, value in eval_args.items() if value not in ("TO", {"TS": [0.8, 0.1, 0.1]})}
        if "benchmark_filename" in self.settings and self.now(0.3):
            eval_args["split"] = None
        eval_args |= {"order": "TO"} if self.sequential else {}
        measures = [
            {"metrics": ["Recall", "NDCG"], "topk": 5, "valid_metric": "ndcg@5"},
            {"metrics": "MRR", "topk": [10, 1]},
            {"metrics": ["hit", "MAP", "GAUC"], "valid_metric": "GAUC"},
            *[{"valid_metric": "Precision@10"}, {"metrics": ["MRR", "Hit"]}, {}],
        ]
        self.settings |= {"eval_args": eval_args} | rng.choice(measures)
        if "DI" in self.model:  # whose own default is AUC
            self.settings |= measures[0]
