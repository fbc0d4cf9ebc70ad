PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint

demo: $(INSTALLED)
	$(BIN)/recbole-ext --model=DSFrameSASRec --dataset=ml-100k
	@echo
	@echo "Open report.html in that folder. Then activate the environment, and try:"
	@echo "  source $(BIN)/activate"
	@echo "  recbole-ext recommend RUN --user=196          # RUN is the folder above"
	@echo "  recbole-ext evaluate RUN --diversity=0.3"
	@echo "  recbole-ext compare --models=FastSASRec,DSFramePlus,Pop --dataset=ml-100k --seeds=1,2"
	@echo "  recbole-ext --model=DSFrameSASRec --dataset=amazon-beauty   # downloads the data"

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# TORCH_INDEX=https://download.pytorch.org/whl/cpu takes the small CPU build of torch.
# RecBole 1.2.1 goes in last, without the ray that it pins and that nothing here calls.
$(INSTALLED): setup.cfg constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) torch
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	$(BIN)/python -m pip install -q --no-deps recbole==1.2.1
	touch $@
