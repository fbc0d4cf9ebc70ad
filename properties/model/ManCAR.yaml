# ManCAR. It always has positions, so recency_bias does nothing.
extends: FastSASRec

trigger_items: 4              # the latest items whose neighbours the encoder reads; with 0 it reads the history alone
context_neighbours: 7         # of each of them
teacher_neighbours: 10        # of the latest item, which the teacher's distribution covers beside the target
reasoning_steps: 5            # after the encoder's own state
temperature_power: 2.0        # step t learns the target at t to this power times the head's temperature
divergence_weight: 1.0        # of the divergences from the teacher
step_loss_stride: 1           # those take every n-th target of a batch; the later steps learn mostly from them
halting_divergence: 0.03      # ε: a request stops once a step moves its distribution by less
prefix_passes: 5.0            # prefix ends are sampled so that an epoch reads each event about this often
MAX_ITEM_LIST_LENGTH: 50      # each prefix is a sequence of its own, so a longer window leaves too few of them

paper:                        # its authors' head is a dot product with the item table
  tied_head: True
  prefix_passes: 50.0
