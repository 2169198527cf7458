# @package _global_
problems: [example5, witsenhausen, all]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
