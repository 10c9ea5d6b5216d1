"""The few words of a training log that are often in Chinese, Japanese or Korean, which need no spaces between words."""

import re

_WORDS = {
    "loss": "损失 損失 손실",
    "acc": "准确率 准确度 正确率 精度 準確率 正解率 정확도",
    "precision": "精确率 精确度",
    "recall": "召回率",
    "err": "误差 错误率",
    "reward": "奖励",
    "train": "训练 訓練 학습 훈련",
    "val": "验证 驗證 検証 评估 검증",
    "test": "测试 測試 テスト 테스트",
    "best": "最佳 最优 最好 最高 最低 최고",
    "save": "保存 저장",
    "epoch": "轮 輪 エポック 에폭 에포크",
}
_ENGLISH = {word: english for english, words in _WORDS.items() for word in words.split()}
_ANY = re.compile("|".join([*_ENGLISH, "[\u3040-\u9fff]"]))


def in_english(text: str) -> str:
    """The text with each such word translated, and it and any other character of theirs set apart by spaces."""
    return _ANY.sub(lambda found: f" {_ENGLISH.get(found[0], found[0])} ", text)
